"""Joining what was measured on several folds."""

from collections.abc import Sequence
from statistics import fmean

from ..train.runs import Run
from .metric import Outcome


def pool(outcomes: Sequence[Outcome]) -> Outcome:
    """One outcome of all their rows, with the baselines that each of them has."""
    first, losses = outcomes[0], {at: each.loss for at, each in enumerate(outcomes) if each.loss is not None}
    shared = [name for name in first.baselines if all(name in each.baselines for each in outcomes)]
    return Outcome(
        fmean(losses.values(), [len(outcomes[at].samples) for at in losses]) if losses else None,
        [sample for each in outcomes for sample in each.samples],
        {name: [value for each in outcomes for value in each.values[name]] for name in outcomes[-1].values},
        [answer for each in outcomes for answer in each.answers],
        {name: pool([each.baselines[name] for each in outcomes]) for name in shared},
    )


def with_folds(run: Run, before: Outcome, after: Outcome) -> tuple[Outcome, Outcome]:
    """Those of the held-out rows, followed by those of any cross-validation."""
    if not run.folds:
        return before, after
    folds = [(before, after), *run.folds] if after.samples else run.folds
    return pool([each for each, _ in folds]), pool([each for _, each in folds])
