"""The metrics of tasks that compare a better answer with a worse one."""

import math
from dataclasses import dataclass, field

from .metric import Metric, Outcome, mean_of


@dataclass
class Ranking(Outcome):
    leads: list[float] = field(default_factory=list)  # Of each better answer over a worse one to its prompt.
    gained_leads: list[float] = field(default_factory=list)  # The same, of what they gained in training.
    answer_loss: float | None = None
    log_probs: list[float] = field(default_factory=list)


def logistic_loss(leads: list[float]) -> float | None:
    return mean_of(max(-lead, 0) + math.log1p(math.exp(-abs(lead))) for lead in leads)


def share_ahead(leads: list[float]) -> float | None:
    """A tie counts half."""
    return mean_of(0.5 if lead == 0 else lead > 0 for lead in leads)


PREFERS_BETTER = Metric[Ranking](
    "accuracy", "Prefers the better answer", lambda ranking: share_ahead(ranking.leads), True
)
MOVED_TO_BETTER = Metric[Ranking](
    "reward_accuracy",
    "Moved towards the better answer",
    lambda ranking: share_ahead(ranking.gained_leads),
    True,
)
ANSWER_LOSS = Metric[Ranking](
    "answer_loss", "Loss on the good answers", lambda ranking: ranking.answer_loss, False, ".3f"
)
