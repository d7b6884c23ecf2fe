"""The metrics of tasks that learn from rewards."""

from statistics import stdev

from .metric import Metric, Outcome

BY_FUNCTION = "reward of "  # Starts the name of each reward function's values in an outcome.


def standard_error(outcome: Outcome) -> float | None:
    by_prompt = outcome.values.get("rewards", [])
    return stdev(by_prompt) / len(by_prompt) ** 0.5 if len(by_prompt) > 1 else None


REWARD = Metric("reward", "Mean reward", lambda outcome: outcome.mean("rewards"), True, ".3f")
REWARD_ERROR = Metric("reward_error", "Its standard error", standard_error, False, ".3f")


def each_reward(outcome: Outcome) -> list[Metric]:
    """A metric for each reward function."""

    def metric_of(name: str) -> Metric:
        return Metric(name, name, lambda outcome: outcome.mean(BY_FUNCTION + name), True, ".3f")

    return [
        metric_of(name.removeprefix(BY_FUNCTION)) for name in outcome.values if name.startswith(BY_FUNCTION)
    ]


def reward_details(outcome: Outcome) -> dict[str, object]:
    """Each reward function's own mean, for the report."""
    return {"rewards": {metric.name: metric.compute(outcome) for metric in each_reward(outcome)}}
