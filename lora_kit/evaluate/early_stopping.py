"""Sparing an untrained model the rest of its long answers, once it has clearly lost to a simpler baseline.

The verdict then holds the trained model to that baseline, which is the harder one to beat.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from .metric import Metric, Outcome
from .significance import chance_of_gain

Value = TypeVar("Value")

FIRST_ROWS = {"cpu": 16, "cuda": 128}  # A GPU answers that many in about the time of one.
SHOWN_ROWS = 5  # The table of samples pairs these with the trained model's.
MAX_CHANCE = 0.005  # Of stopping one that is as good as the simpler baseline.


def first_rows(count: int, wanted: int) -> list[int]:
    """They are spread over all the rows, which may be sorted."""
    spread = wanted - SHOWN_ROWS
    return [*range(SHOWN_ROWS), *(SHOWN_ROWS + at * (count - SHOWN_ROWS) // spread for at in range(spread))]


def measure_unless_lost(
    measure: Callable[[Sequence[int]], Outcome],
    count: int,
    metric: Metric,
    rivals: Callable[[], Iterable[Outcome]],
    device: str,
) -> Outcome:
    """`measure` takes the places of rows. The outcome is of all `count` rows, or of the first few if it lost."""
    if count < 2 * (wanted := FIRST_ROWS.get(device, count)):
        return measure(range(count))
    first = measure(places := first_rows(count, wanted))
    for rival in rivals():
        scores = zip(places, first.values[metric.name], strict=True)
        if chance_of_gain([rival.values[metric.name][at] - score for at, score in scores]) <= MAX_CHANCE:
            print(
                f"After {wanted} of {count:,} rows the model trails a simpler baseline, so it writes no more."
            )
            return first
    others = sorted(set(range(count)) - set(places))
    return joined(first, measure(others), places + others)


def joined(first: Outcome, second: Outcome, places: list[int]) -> Outcome:
    order = sorted(range(len(places)), key=places.__getitem__)

    def in_order(*parts: Sequence[Value]) -> list[Value]:
        values = [value for part in parts for value in part]
        return (
            [values[at] for at in order] if len(values) == len(order) else values
        )  # Some rows lack a field.

    names = first.values | second.values
    values = {name: in_order(first.values.get(name, []), second.values.get(name, [])) for name in names}
    return Outcome(
        None, in_order(first.samples, second.samples), values, in_order(first.answers, second.answers)
    )
