"""What a classification head is to learn, as far as the app can see the rows."""

from collections.abc import Mapping
from dataclasses import dataclass

from lora_kit.io.targets import TargetError, Targets, find_targets

from .cache import remembered
from .selection import Selection

USUAL_OUTPUTS = 10


@dataclass(frozen=True)
class HeadFacts:
    problem_type: str | None  # None: only the notebook will know.
    targets: Targets | None = None
    error: TargetError | None = None

    @property
    def labels(self) -> Mapping[str, int]:
        return dict(self.targets.counts.most_common()) if self.targets else {}

    @property
    def outputs(self) -> int:
        return len(self.targets.labels) if self.targets else USUAL_OUTPUTS


@remembered(16)
def inspect_head(selection: Selection, problem_type: str, separator: str) -> HeadFacts:
    """A Hub data set may be sorted by its label, so its first rows settle nothing."""
    train, named = selection.train, None if problem_type == "auto" else problem_type
    if train.shape not in ("classes", "image") or not selection.rows:
        return HeadFacts(named)
    if train.has_classes and not named:
        listed = selection.rows[0]["messages"][-1]["content"].startswith("[")
        named = problem_type = "multi_label_classification" if listed else "single_label_classification"
    try:
        targets = find_targets(selection.rows, problem_type, separator)
    except TargetError as error:
        return HeadFacts(named, error=error.with_traceback(None) if train.kind == "file" else None)
    return HeadFacts(targets.problem_type if train.kind == "file" else named, targets)
