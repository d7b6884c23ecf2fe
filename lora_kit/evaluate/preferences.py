"""The metrics of tasks that compare a better answer with a worse one."""

import math
from statistics import fmean

from .metric import Metric, averaged


def logistic_loss(leads: list[float]) -> float | None:
    return fmean(max(-lead, 0) + math.log1p(math.exp(-abs(lead))) for lead in leads) if leads else None


def wins(leads: list[float]) -> list[float]:
    """For each pair, whether the better answer leads. A tie counts half."""
    return [0.5 if lead == 0 else float(lead > 0) for lead in leads]


PREFERS_BETTER = averaged("accuracy", "Preference accuracy")
MOVED_TO_BETTER = averaged("reward_accuracy", "Reward accuracy")
ANSWER_LOSS = Metric(
    "answer_loss", "Loss on the good answers", lambda outcome: outcome.mean("answer_loss"), False, ".3f"
)
