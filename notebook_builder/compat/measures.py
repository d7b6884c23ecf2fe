"""The released dictionaries of measures and of the report, and the way to and from an Outcome."""

from collections.abc import Mapping
from typing import TypedDict, cast

from ..helpers.metrics.metric import Metric, Outcome


class Sample(TypedDict):
    prompt: str
    expected: str
    answer: str


class Measures(TypedDict, total=False):
    loss: float | None
    accuracy: float | None
    reward_accuracy: float | None
    answer_loss: float | None
    log_probs: list[float]
    reward: float | None
    reward_error: float | None
    rewards: dict[str, float]
    exact_match: float | None
    stop_rate: float | None
    answered: int
    samples: list[Sample]


class Report(TypedDict):
    before: Measures
    after: Measures
    steps: int
    finished: bool
    resumed_from_step: int | None
    train_seconds: float
    tokens_per_second: float
    peak_memory_gib: float | None
    versions: dict[str, str]
    history: list[dict[str, float]]


def as_measures(outcome: Outcome, *metrics: Metric) -> Measures:
    samples = [
        {"prompt": asked, "expected": wanted, "answer": said} for asked, wanted, said in outcome.samples[:5]
    ]
    return cast(
        Measures, {**{metric.name: metric.compute(outcome) for metric in metrics}, "samples": samples}
    )


def as_outcome(measures: Measures) -> Outcome:
    """Only the means are known, so each stands alone under its own name."""
    named: Mapping[str, object] = measures
    values = {name: [float(value)] for name, value in named.items() if isinstance(value, int | float)}
    values["stops"] = values.get("stop_rate", [])
    if (reward := measures.get("reward")) is not None:
        error = measures.get("reward_error") or 0
        values["rewards"] = [reward - error, reward + error]  # These have that mean and that standard error.
    samples = [(each["prompt"], each["expected"], each["answer"]) for each in measures.get("samples", [])]
    return Outcome(measures.get("loss"), samples, values)


def stored_metric(name: str) -> Metric:
    """Reads a measure back from `as_outcome`."""
    return Metric(name, name, lambda outcome: outcome.mean(name), not name.endswith("loss"))
