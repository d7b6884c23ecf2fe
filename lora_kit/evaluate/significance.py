"""Whether one model is better than another on the same rows, or chance could explain the gap."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy

from .metric import Metric, Outcome

SIGNIFICANCE = 0.025  # For each direction.
PERMUTATIONS = 4000


def binomial_tail(least: int, trials: int, probability: float) -> float:
    """The chance of so many successes or more. The fractions are exact, so thousands of trials do not overflow."""
    wins, whole = Fraction(probability).limit_denominator().as_integer_ratio()
    ways = (
        math.comb(trials, at) * wins**at * (whole - wins) ** (trials - at) for at in range(least, trials + 1)
    )
    return sum(ways) / whole**trials


def chance_of_gain(gaps: Sequence[float]) -> float:
    """The p-value of a sign-flip test: how often so large a sum would arise if each gap could go either way.

    It is exact where all gaps are of one size, as for right and wrong answers.
    """
    moved = numpy.array([gap for gap in gaps if gap])
    if len(set(abs(moved))) <= 1:
        return binomial_tail(int((moved > 0).sum()), len(moved), 0.5)
    signs = 2 * numpy.random.default_rng(0).integers(2, size=(PERMUTATIONS, len(moved)), dtype=numpy.int8) - 1
    sums = signs @ moved
    return float(1 + (sums >= moved.sum() - 1e-9).sum()) / (1 + PERMUTATIONS)


def paired_test(metric: Metric, model: Outcome, baseline: Outcome) -> int:
    """1 if `model` is clearly better, -1 if it is clearly worse, and 0 if chance could explain the gap."""
    sign = 1 if metric.higher_is_better else -1
    pairs = zip(model.values[metric.name], baseline.values[metric.name], strict=True)
    gaps = [sign * (ours - theirs) for ours, theirs in pairs]
    direction = 1 if sum(gaps) > 0 else -1
    return direction if chance_of_gain([direction * gap for gap in gaps]) <= SIGNIFICANCE else 0
