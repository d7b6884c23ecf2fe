"""What a classification head is to learn, as far as the app can see the rows."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from lora_kit.io.answer_kinds import last_answer
from lora_kit.io.label_names import is_unlabelled, name_rows, parse_labels, spelt_as
from lora_kit.io.targets import OneLabel, SeveralLabels, TargetError, Targets, find_problem_type, find_targets

from .cache import remembered
from .selection import Selection

USUAL_OUTPUTS = 10


@dataclass(frozen=True)
class HeadFacts:
    problem_type: str | None  # None: only the notebook will know.
    targets: Targets | None = None
    error: TargetError | None = None
    # Where label_rows is to add rows: each label with its description, and the rows that a person gave it.
    names: Mapping[str, str] = field(default_factory=dict)
    given: Mapping[str, int] = field(default_factory=dict)

    @property
    def labels(self) -> Mapping[str, int]:
        return self.given or (dict(self.targets.counts.most_common()) if self.targets else {})

    @property
    def outputs(self) -> int:
        return len(self.targets.labels) if self.targets else USUAL_OUTPUTS


@remembered(16)
def inspect_head(selection: Selection, problem_type: str, separator: str, labels: str = "") -> HeadFacts:
    """A Hub data set may be sorted by its label, so its first rows settle nothing."""
    train, named = selection.train, None if problem_type == "auto" else problem_type
    if train.options.labels and (head := _from_names(selection, named, parse_labels(labels))):
        return head
    if train.shape not in ("classes", "image") or len(selection.rows) == selection.unlabelled:
        return HeadFacts(named)
    if train.has_classes and not named:
        listed = selection.rows[0]["messages"][-1]["content"].startswith("[")
        named = problem_type = "multi_label_classification" if listed else "single_label_classification"
    try:
        targets = find_targets(selection.rows, problem_type, separator)
    except TargetError as error:
        return HeadFacts(named, error=error.with_traceback(None) if train.kind == "file" else None)
    return HeadFacts(targets.problem_type if train.kind == "file" else named, targets)


def _from_names(selection: Selection, problem_type: str | None, names: dict[str, str]) -> HeadFacts | None:
    """None where the names add nothing to the rows' own labels."""
    rows = [row for row in selection.rows if "messages" in row and not is_unlabelled(row)]
    counts = Counter(map(last_answer, rows))
    with suppress(TargetError):
        if (
            not (problem_type or counts.keys() <= names.keys())
            and find_problem_type(rows) == SeveralLabels.problem_type
        ):
            return None
    spelt = spelt_as(names, counts)
    if selection.train.kind == "file" and not selection.unlabelled and spelt.keys() <= counts.keys():
        return None
    head = HeadFacts(OneLabel.problem_type, names=names)
    try:
        targets = OneLabel([*rows, *name_rows(spelt)])
    except TargetError as error:
        return replace(head, error=error.with_traceback(None))
    return replace(
        head, targets=targets, given={label: counts[label] for label, _ in targets.counts.most_common()}
    )
