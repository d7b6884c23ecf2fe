"""What the rows' answers are like, as far as the app can see them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from lora_kit.io.answer_kinds import AnswerKind, find_answer_kind, last_answer
from lora_kit.train.schedule import steps_needed

from ..catalog.datasets import find_dataset
from .cache import remembered
from .selection import Selection


@dataclass(frozen=True)
class AnswerFacts:
    kind: AnswerKind | None  # None: only the notebook will know.
    needs: Mapping[str, int] = field(default_factory=dict)  # See steps_needed.
    labels: Mapping[str, int] = field(default_factory=dict)  # The rows of each, commonest first.


@remembered(16)
def inspect_answers(selection: Selection, chosen: AnswerKind | None) -> AnswerFacts:
    """`chosen` is the kind that the user named."""
    train, rows = selection.train, selection.rows
    if train.shape == "text":
        return AnswerFacts("plain_text")
    if train.shape not in ("messages", "image"):
        return AnswerFacts(chosen)
    kind = chosen
    if not kind and train.has_classes and train.shape == "messages":
        kind = "labels"
    elif not kind and not rows and find_dataset(train.name):  # The catalog's data sets hold prose.
        kind = "long_text"
    elif not kind and rows:
        kind = find_answer_kind(rows)
        if train.kind == "hub" and len(set(map(last_answer, rows))) == 1:  # It may be sorted by its label.
            kind = None
    if not kind:
        return AnswerFacts(None)
    labels = dict(Counter(map(last_answer, rows)).most_common()) if kind == "labels" else {}
    return AnswerFacts(kind, steps_needed(kind, rows), labels)
