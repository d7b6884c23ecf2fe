"""The kinds of data, by name and by the rows that they hold."""

from .dataset import Dataset
from .documents import DOCUMENTS, LOOKUP
from .kind import CHATS, CHATS_OR_TEXT, Kind
from .labelled_texts import LABELLED_TEXTS
from .media import AUDIO, IMAGES
from .pairs import FEEDBACK, PAIRS, PROMPTS
from .queries import CORPUS, QUERIES
from .text import TEXT

KINDS: dict[str, Kind] = {
    kind.name: kind
    for kind in (
        CHATS,
        TEXT,
        CHATS_OR_TEXT,
        PAIRS,
        FEEDBACK,
        PROMPTS,
        LABELLED_TEXTS,
        IMAGES,
        AUDIO,
        DOCUMENTS,
        LOOKUP,
        QUERIES,
        CORPUS,
    )
}


def kind_of(dataset: Dataset) -> Kind:
    """The kind that was asked for, unless the rows turned out to be of another."""
    wanted = KINDS[dataset.options.kind]
    if dataset.shape is None or (dataset.shape in wanted.shapes and wanted is not CHATS_OR_TEXT):
        return wanted
    return next(kind for kind in KINDS.values() if dataset.shape in kind.shapes)
