"""The metrics of tasks that learn from rewards."""

from statistics import stdev

from .metric import Metric, Outcome, averaged

BY_FUNCTION = "reward of "  # Starts the name of each reward function's values in an outcome.


def standard_error(outcome: Outcome) -> float | None:
    by_prompt = outcome.values.get("reward", [])
    return stdev(by_prompt) / len(by_prompt) ** 0.5 if len(by_prompt) > 1 else None


REWARD = averaged("reward", "Mean reward", style=".3f")
REWARD_ERROR = Metric("reward_error", "Its standard error", standard_error, False, ".3f")


def each_reward(outcome: Outcome) -> list[Metric]:
    """A metric for each reward function."""

    def metric_of(name: str) -> Metric:
        return Metric(name, name, lambda outcome: outcome.mean(BY_FUNCTION + name), True, ".3f")

    return [
        metric_of(name.removeprefix(BY_FUNCTION)) for name in outcome.values if name.startswith(BY_FUNCTION)
    ]
