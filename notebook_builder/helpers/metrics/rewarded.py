"""The metrics of tasks that learn from rewards."""

from dataclasses import dataclass, field
from statistics import stdev

from .metric import Metric, Outcome, mean_of


@dataclass
class Rewarded(Outcome):
    by_prompt: list[float] = field(
        default_factory=list
    )  # The weighted sum, averaged over a prompt's answers.
    by_function: dict[str, float] = field(default_factory=dict)


def standard_error(values: list[float]) -> float | None:
    return stdev(values) / len(values) ** 0.5 if len(values) > 1 else None


REWARD = Metric[Rewarded]("reward", "Mean reward", lambda outcome: mean_of(outcome.by_prompt), True, ".3f")
REWARD_ERROR = Metric[Rewarded](
    "reward_error", "Its standard error", lambda outcome: standard_error(outcome.by_prompt), False, ".3f"
)


def each_reward(outcome: Rewarded) -> list[Metric[Rewarded]]:
    """A metric for each reward function, where there are several."""

    def metric_of(name: str) -> Metric[Rewarded]:
        return Metric(name, name, lambda outcome: outcome.by_function[name], True, ".3f")

    return [metric_of(name) for name in outcome.by_function if len(outcome.by_function) > 1]
