"""The Metric type, and the metrics that several tasks share. The table, the report and the card list any."""

from collections.abc import Callable
from statistics import fmean
from typing import NamedTuple


class Outcome(NamedTuple):
    loss: float | None
    samples: list[tuple[str, str, str]]  # A held-out prompt, the expected answer and the model's.
    values: dict[str, list[float]]  # By name, a number for each answer or pair.

    def mean(self, name: str) -> float | None:
        return fmean(self.values[name]) if self.values.get(name) else None


class Metric(NamedTuple):
    name: str
    label: str
    compute: Callable[[Outcome], float | None]
    higher_is_better: bool
    style: str = ".0%"


LOSS = Metric("loss", "Held-out loss", lambda outcome: outcome.loss, False, ".3f")
EXACT_MATCH = Metric("exact_match", "Exact matches", lambda outcome: outcome.mean("matches"), True)
STOP_RATE = Metric("stop_rate", "Answers that stop in time", lambda outcome: outcome.mean("stops"), True)
