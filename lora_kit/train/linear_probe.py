"""Linear models of labels on a frozen model's features, in the form of a head's last layer."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy
import torch
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from torch.nn.functional import linear

Input = TypeVar("Input")
FOLDS = 5
BASELINE_ROWS = 4000  # Beside a generative model, a probe learns from at most this many.
ROWS_TO_COMPARE = 2000  # The learners are compared on as many folds as hold this many rows.
CONSTANT = 3  # The feature that stands for the bias. Larger than the others, so it is hardly penalised.


class Layer(NamedTuple):
    weight: torch.Tensor
    bias: torch.Tensor


class LinearProbe:
    """`wanted` has a label's number for each row, or a 0 or 1 for each label. A decoder's head has no bias."""

    def __init__(
        self, features: torch.Tensor, wanted: torch.Tensor, labels: int, has_bias: bool, balanced: bool
    ) -> None:
        self.features, self.wanted, self.labels, self.has_bias = features, wanted, labels, has_bias
        options = {"fit_intercept": False, "class_weight": "balanced" if balanced else None}
        self.learners = [LogisticRegression(C=each, **options) for each in (10, 100, 1)]
        if wanted.ndim == 1:  # It does better on a model that was not trained to embed texts.
            self.learners.append(RidgeClassifier(0.3, **options))
        # Without a bias, the length along the mean, which differs little between texts, takes its place.
        self.mean = features.mean(0)
        self.along = self.mean / self.mean.square().sum().clamp(min=1e-12)
        constant = torch.ones(len(features), 1) if has_bias else features @ self.along[:, None]
        centred = features - constant * self.mean
        self.spread = centred.square().sum(1).mean().sqrt().clamp(min=1e-6)
        self.inputs = torch.cat([centred / self.spread, constant * CONSTANT], 1).numpy()

    def fit(self, rows: torch.Tensor, learner: BaseEstimator | None = None) -> Layer:
        """From the rows of this mask. The usual learner is cautious, which suits the start of training."""
        inputs, wanted = self.inputs[rows.numpy()], self.wanted[rows].numpy()
        learner = learner or self.learners[0]
        if wanted.ndim == 1:
            found = _coefficients(learner, inputs, wanted, self.labels)
        else:
            pairs = (_coefficients(learner, inputs, column.astype(int), 2) for column in wanted.T)
            found = torch.stack([present - absent for absent, present in pairs])
        weight = found[:, :-1] / self.spread
        bias = found[:, -1] * CONSTANT - weight @ self.mean
        return Layer(weight, bias) if self.has_bias else Layer(weight + bias[:, None] * self.along, bias * 0)

    def cross_validate(self) -> tuple[BaseEstimator, torch.Tensor]:
        """The most accurate learner, and each row's logits from a fit that did not see that row."""
        folds = torch.empty(len(self.wanted), dtype=torch.long)
        folds[by_label(self.wanted)] = torch.arange(len(folds)) % FOLDS
        compared = min(FOLDS, math.ceil(FOLDS * ROWS_TO_COMPARE / len(folds)))

        def out_of_fold(learner: BaseEstimator, some: range) -> torch.Tensor:
            logits = torch.zeros(len(folds), self.labels)
            for fold in some:
                logits[folds == fold] = linear(
                    self.features[folds == fold], *self.fit(folds != fold, learner)
                )
            return logits

        def errors(logits: torch.Tensor) -> float:
            if self.wanted.ndim == 1:
                return (logits.argmax(1) != self.wanted)[folds < compared].sum().item()
            return (logits.sigmoid() - self.wanted)[folds < compared].square().sum().item()

        tried = [(learner, out_of_fold(learner, range(compared))) for learner in self.learners]
        best, logits = min(tried, key=lambda each: errors(each[1]))
        return best, logits + out_of_fold(best, range(compared, FOLDS))


def probe_labels(
    known: Sequence[Input],
    labels: Sequence[str],
    asked: Sequence[Input],
    features_of: Callable[[Sequence[Input]], torch.Tensor],
) -> list[str]:
    """What the best linear model of the known inputs' labels answers."""
    numbers = {label: at for at, label in enumerate(sorted(set(labels)))}
    wanted = torch.tensor([numbers[label] for label in labels])
    places = by_label(wanted)[:: len(wanted) // BASELINE_ROWS + 1]
    features, features_asked = features_of([known[at] for at in places]), features_of(asked)
    with torch.autocast("cpu", enabled=False):
        probe = LinearProbe(features, wanted[places], len(numbers), has_bias=True, balanced=False)
        head = probe.fit(torch.ones(len(places), dtype=torch.bool), probe.cross_validate()[0])
        return [list(numbers)[at] for at in linear(features_asked, *head).argmax(1)]


def by_label(wanted: torch.Tensor) -> torch.Tensor:
    """The rows' places, shuffled and then sorted by label, so that every nth one gives a stratified sample."""
    shuffled = torch.randperm(len(wanted), generator=torch.Generator().manual_seed(0))
    return shuffled[(wanted if wanted.ndim == 1 else wanted.argmax(1))[shuffled].argsort(stable=True)]


def _coefficients(
    learner: BaseEstimator, inputs: numpy.ndarray, wanted: numpy.ndarray, labels: int
) -> torch.Tensor:
    """A row for each label. One that these rows lack is never the likeliest."""
    seen, found = numpy.unique(wanted), torch.zeros(labels, inputs.shape[1])
    found[:, -1] = -2
    found[seen] = 0
    if len(seen) > 1:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")
            fitted = torch.tensor(clone(learner).fit(inputs, wanted).coef_).float().view(-1, inputs.shape[1])
        found[seen] = torch.cat([-fitted, fitted]) / 2 if len(seen) == 2 else fitted
    return found
