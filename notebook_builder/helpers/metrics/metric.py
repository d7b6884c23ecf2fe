"""The Metric type, and the metrics that several tasks share. The table, the report and the card list any."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from statistics import fmean
from typing import Generic, NamedTuple, TypeVar


class Answer(NamedTuple):
    prompt: str
    expected: str
    text: str
    matches: bool | None  # None where the expected answer is too long to tell.
    stops: bool | None


@dataclass
class Outcome:
    """What a model did on the held-out rows."""

    loss: float | None
    answers: list[Answer]
    details: dict[str, object] = field(default_factory=dict)  # More for the report.


Measured = TypeVar("Measured", bound=Outcome)


class Metric(NamedTuple, Generic[Measured]):
    name: str
    label: str
    compute: Callable[[Measured], float | None]
    higher_is_better: bool
    style: str = ".0%"


def mean_of(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


LOSS = Metric[Outcome]("loss", "Held-out loss", lambda outcome: outcome.loss, False, ".3f")
EXACT_MATCH = Metric[Outcome](
    "exact_match",
    "Exact matches",
    lambda outcome: mean_of(answer.matches for answer in outcome.answers),
    True,
)
STOP_RATE = Metric[Outcome](
    "stop_rate",
    "Answers that stop in time",
    lambda outcome: mean_of(answer.stops for answer in outcome.answers),
    True,
)
