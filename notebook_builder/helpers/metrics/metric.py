"""The Metric type. The table, the report and the card list whatever metrics a task has."""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

Outcome = TypeVar("Outcome")  # What a model did on the held-out rows, as a task records it.


class Metric(NamedTuple, Generic[Outcome]):
    name: str
    label: str
    compute: Callable[[Outcome], float | None]
    higher_is_better: bool
    style: str = ".0%"
