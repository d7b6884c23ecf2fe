"""The metrics of tasks that compare a better answer with a worse one."""

import math
from statistics import fmean

from .metric import Metric, Outcome


def logistic_loss(leads: list[float]) -> float | None:
    return fmean(max(-lead, 0) + math.log1p(math.exp(-abs(lead))) for lead in leads) if leads else None


def share_ahead(outcome: Outcome, name: str) -> float | None:
    """Of the pairs, where the better answer leads. A tie counts half."""
    leads = outcome.values[name]
    return fmean(0.5 if lead == 0 else lead > 0 for lead in leads) if leads else None


PREFERS_BETTER = Metric(
    "accuracy", "Prefers the better answer", lambda outcome: share_ahead(outcome, "leads"), True
)
MOVED_TO_BETTER = Metric(
    "reward_accuracy",
    "Moved towards the better answer",
    lambda outcome: share_ahead(outcome, "gained_leads"),
    True,
)
ANSWER_LOSS = Metric(
    "answer_loss", "Loss on the good answers", lambda outcome: outcome.mean("answer_loss"), False, ".3f"
)
