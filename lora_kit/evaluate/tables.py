"""Setting before beside after."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

import pandas

from .metric import BASELINE_NAMES, Metric, Outcome


def likely_range(metric: Metric, outcome: Outcome) -> tuple[float, float] | None:
    """The 95% confidence interval of the score."""
    values = outcome.values.get(metric.name, [])
    if len(values) < 2:
        return None
    mean, count, most = fmean(values), len(values), 1 if metric.style.endswith("%") else math.inf
    margin = 1.96 * stdev(values) / math.sqrt(count)
    if set(values) <= {0, 1}:  # Wilson's interval, which does not shrink to nothing when all are right.
        margin = 1.96 * math.sqrt(count * mean * (1 - mean) + 0.96) / (count + 3.84)
        mean = (count * mean + 1.92) / (count + 3.84)
    least = -math.inf if metric.higher_is_better and min(values) < 0 else 0  # A reward may be negative.
    return max(least, mean - margin), min(most, mean + margin)


def score_table(metrics: Sequence[Metric], before: Outcome, after: Outcome) -> pandas.DataFrame:
    """Each metric before training, for each baseline, and after, with its 95% range."""
    sides = {}
    for name, side in {"before": before, **before.baselines}.items():
        stopped_early = 0 < len(side.answers) < len(after.answers)
        sides[BASELINE_NAMES[name][0] + f" ({len(side.answers)} answers)" * stopped_early] = side
    lines = []
    for metric in filter(lambda each: each.compute(after) is not None, metrics):
        scores = [metric.compute(side) for side in (*sides.values(), after)]
        cells = ["" if score is None else format(score, metric.style) for score in scores]
        ends = (format(end, metric.style) for end in likely_range(metric, after) or ())
        lines.append([metric.label, *cells, " to ".join(ends)])
    table = pandas.DataFrame(lines, columns=["Metric", *sides, "After", "95% range"])
    return table.loc[:, (table != "").any()]


def sample_table(before: Outcome, after: Outcome) -> pandas.DataFrame:
    """The first few held-out rows, with the answers before and after training."""
    samples = [[*old, new[-1]] for old, new in zip(before.samples[:5], after.samples, strict=False)]
    return pandas.DataFrame(samples, columns=["Prompt", "Expected", "Before", "After"]).map("{:.500}".format)
