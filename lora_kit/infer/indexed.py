"""What the predictors that look passages up have in common: an index that can grow and be saved."""

import hashlib
import json
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path, PurePosixPath

from sentence_transformers import SentenceTransformer

from ..kinds.loading import load_rows
from ..search.embedders import embed_texts
from ..search.index import Index
from ..search.passages import Hit, Passage, passage_of
from ..search.settings import PASSAGE_TOKENS
from ..train.output_folder import INDEX
from .predictor import Predictor

SETTINGS = "search_config.json"  # In the adapter's folder. It holds no passage.
READERS = (
    "chardet html-to-markdown mammoth markdown-it-py openpyxl pypdfium2 selectolax semantic-text-splitter"
)
PACKAGES: tuple[str, ...] = ("sentence-transformers", "bm25s", *READERS.split())  # The readers are for add().


class IndexedPredictor(Predictor, ABC):
    """The index lies beside the adapter and not in it, so publishing the adapter publishes no passage."""

    has_index = True
    index: Index
    bm25_weight: float = 0

    @abstractmethod
    def embedding(self) -> AbstractContextManager[SentenceTransformer]:
        """Inside this, the embedder is ready for use."""

    def add(self, passages: str | Path | Iterable[str | Passage]) -> None:
        """Search these too: a document, a table, a zip, a folder, or a list of texts. No training is needed.

        A document takes the place of an earlier one of its name. save_index keeps the change.
        """
        replaced = set()
        if isinstance(passages, str | Path):
            dataset = load_rows(passages, "corpus", passage_tokens=PASSAGE_TOKENS, wants_passages=True)
            passages = map(passage_of, dataset.rows)
            replaced = {document.name for document in dataset.documents if document.passages}
        new = [Passage(each) if isinstance(each, str) else each for each in passages]
        if replaced := replaced & {passage.document for passage in self.index.passages}:
            print(f"Replacing {', '.join(sorted(replaced))}.")
            self.index.remove(replaced)
        with self.embedding() as embedder:
            added = self.index.add(embedder, (passage for passage in new if passage.text.strip()))
        print(f"The index holds {len(self.index.passages):,} passages, of which {added:,} are new.")

    def save_index(self, folder: str | Path) -> None:
        """Into the folder that holds `adapter`, where lora_kit.load finds it."""
        self.index.save(Path(folder).expanduser() / INDEX)

    def open_extras(self, source: str | Path) -> None:
        try:
            saved = Index.read(content) if (content := read_index(Path(source).expanduser())) else self.index
        except Exception as error:  # Each library has its own for a file that it cannot read.
            raise RuntimeError(f"{INDEX} in {source} is damaged. Copy it again, or delete it.") from error
        if saved.made_by == self.index.made_by:
            self.index = saved
        else:
            print(f"{INDEX} is from another model, so its passages are embedded again.")
            self.add(saved.passages)

    def identity(self) -> str:
        return hashlib.sha256(json.dumps(self.index.passages).encode()).hexdigest()

    def nearest(self, queries: Sequence[str], count: int) -> Iterator[list[Hit]]:
        if not queries:
            return iter(())
        if not self.index.passages:
            raise RuntimeError(
                f"There are no passages to search: {INDEX} comes with results.zip, and not with the adapter alone. "
                'Load that, or call .add("documents.zip").'
            )
        with self.embedding() as embedder:
            vectors = embed_texts(embedder, queries, "query")
        return self.index.search(queries, vectors, count, self.bm25_weight)


def read_index(source: Path) -> bytes:
    """That of a results.zip, of an output folder, or beside its adapter. Empty where there is none."""
    if not source.is_file():
        places = [source / INDEX, *[source.resolve().parent / INDEX] * (source.resolve().name == "adapter")]
        return next((place.read_bytes() for place in places if place.is_file()), b"")
    with zipfile.ZipFile(source) as archive:
        names = [name for name in archive.namelist() if PurePosixPath(name).name == INDEX]
        return archive.read(min(names, key=len)) if names else b""
