"""Letting a classifier's validation rows decide how long it trains."""

from peft import PeftModel

from ..tasks.classification import ClassificationTask
from .models import evaluating
from .runs import Run
from .validation import HoldWhileImproving


class TrainHeadWhileImproving(HoldWhileImproving):
    """Halfway through the plan, holds the learning rate for up to `minutes` while the validation rows improve.

    The schedule then runs to its end, and an earlier step is kept if it was clearly better. Without validation
    rows, or for a number, it trains as planned.
    """

    def __init__(self, run: Run, task: ClassificationTask, minutes: float) -> None:
        super().__init__(run, minutes, has_rows=bool(task.tuning and task.tuning.rows))
        self.task = task

    def log_probs(self, model: PeftModel) -> list[float]:
        assert self.task.tuning
        with evaluating(model, self.task.env.dtype):
            return self.task.tuning.log_probs(model)
