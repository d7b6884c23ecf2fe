"""What a head for labels gets from a linear probe before training, and from validation rows after it."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import torch
from accelerate.utils import gather_object
from transformers import PreTrainedModel

from ..evaluate.classifiers import LabelClassifier
from ..io.types import Row
from .brief_runs import Weights, copy_weights, restore_weights
from .heads import add_to_head, last_layer, rescale_head, set_head
from .label_noise import MIN_LABEL_ROWS, find_wrong_labels
from .linear_probe import Layer, LinearProbe, by_label
from .schedule import MAX_HEAD_VALIDATION_ROWS, MIN_HEAD_VALIDATION_ROWS

MIN_PROBE_ROWS, MAX_PROBE_ROWS = 2000, 20_000
MAX_PROBE_WORK = 2 * 10**9  # Rows times the head's weights.
START_SCALE = 0.6  # Of the probe's logits. At full size it leaves training too little to learn.
BLEND = 0.6  # Of the way from the first weights to the trained ones (WiSE-FT; Wortsman et al., 2022).
MIN_ROWS_FOR_WHOLE = 50  # Fewer validation rows cannot show that the trained weights beat that blend.


Calibration = tuple[torch.Tensor, float]  # What is added to the logits, and what they are then divided by.


class FittedProbe(NamedTuple):
    probe: LinearProbe
    layer: Layer  # The best learner's, without the wrong labels.
    calibration: Calibration
    logits: torch.Tensor  # Out of fold.
    wrong: torch.Tensor


def choose_validation(texts: Sequence[tuple[str, ...]], wanted: torch.Tensor) -> torch.Tensor:
    """A mask of every tenth row. A rare label keeps all its rows, and a text with a copy would not be new."""
    present = torch.nn.functional.one_hot(wanted) if wanted.ndim == 1 else wanted
    rare, copies = present[:, present.sum(0) < MIN_LABEL_ROWS].any(1), Counter(texts)
    free = [at for at in by_label(wanted).tolist() if not rare[at] and copies[texts[at]] == 1]
    every = max(10, len(free) // MAX_HEAD_VALIDATION_ROWS)
    chosen = torch.zeros(len(texts), dtype=torch.bool)
    chosen[free[every // 2 :: every]] = True
    return chosen & (chosen.sum() >= MIN_HEAD_VALIDATION_ROWS)


def is_strong(logits: torch.Tensor, wanted: torch.Tensor) -> bool:
    """Whether it makes at most a quarter of the mistakes of always giving the most frequent label."""
    return bool(4 * (logits.argmax(1) != wanted).sum() <= len(wanted) - wanted.bincount().max())


class HeadTuning:
    """Made from the untrained model. With `embeds`, that was trained to embed texts or images."""

    def __init__(
        self, classifier: LabelClassifier, model: PreTrainedModel, rows: list[Row], embeds: bool
    ) -> None:
        self.classifier, layer, targets = classifier, last_layer(model), classifier.targets
        wanted = torch.tensor([targets.value_of(row) for row in rows])
        most = min(MAX_PROBE_ROWS, max(MIN_PROBE_ROWS, MAX_PROBE_WORK // layer.weight.numel()))
        places = by_label(wanted)[:: len(rows) // most + 1]
        rows, wanted = [rows[at] for at in places], wanted[places]
        texts = [tuple(classifier.shown(row)) for row in rows]
        self.known, self.has_bias = (classifier.features(model, rows), wanted), layer.bias is not None
        # Frozen features say little of how two texts relate.
        self.judges = wanted.ndim == 1 and len(texts[0]) == 1
        # Only a person's labels are doubted, or validated on.
        self.given = given = torch.tensor(["labelled_by" not in row for row in rows])
        probe, self.probe, self.probe_calibration, logits, wrong = self.fit_probe(*self.known)
        if self.judges and (given.all() or wrong.any()):
            show_wrong_labels(texts, targets.labels, logits, wanted, wrong)
        offsets, temperature = self.probe_calibration
        # For review.csv. The baselines add the probe's logits of the held-out rows.
        self.out_of_fold, self.held_out_logits = (rows, (logits + offsets) / temperature), logits[:0]
        set_aside = torch.zeros_like(given)
        if given.any():
            identities = list(map(classifier.identify, compress(rows, given)))
            set_aside[given] = choose_validation(identities, wanted[given])
        validation, self.trusted = set_aside & ~wrong, ~wrong[set_aside]
        self.wrong_labels, self.left_out = places[wrong].tolist(), set(places[wrong | validation].tolist())
        self.rows = [row for row, chosen in zip(rows, validation, strict=True) if chosen]
        self.wanted, self.probe_logits = wanted[validation], logits[validation]
        if self.rows:
            print(f"{len(self.rows):,} training rows are set aside for validation.")

        # A weak probe holds training back. On a model that does not embed texts, its weights are also huge.
        is_start = embeds and self.judges and is_strong(logits[~wrong], wanted[~wrong])
        fits = map(probe.fit, (~wrong & ~validation, ~wrong)) if is_start else ()
        self.starts = [Layer(START_SCALE * weight, START_SCALE * bias) for weight, bias in fits]
        self.first_weights: Weights = {}

    def fit_probe(self, features: torch.Tensor, wanted: torch.Tensor) -> FittedProbe:
        classifier, targets = self.classifier, self.classifier.targets
        probe = LinearProbe(features, wanted, len(targets.labels), self.has_bias, classifier.class_weights)
        learner, logits = probe.cross_validate()
        wrong = torch.zeros(len(wanted), dtype=torch.bool)
        given = torch.cat([self.given, ~wrong[len(self.given) :]])
        if self.judges and given.any():
            wrong[given] = gather_object([find_wrong_labels(logits[given], wanted[given], targets.other)])[0]
        calibration = classifier.calibrate(logits[~wrong], wanted[~wrong])
        return FittedProbe(probe, probe.fit(~wrong, learner), calibration, logits, wrong)

    def start(self, model: PreTrainedModel) -> None:
        if self.starts:
            set_head(model, *self.starts[0])
        self.first_weights = copy_weights(model)

    def log_probs(self, model: PreTrainedModel) -> list[float]:
        """Of the validation rows' labels, calibrated, so that growing surer counts neither way.

        A doubted row has 0, and keeps its place: a run may resume on a GPU that doubts other rows.
        """
        logits = self.classifier.logits(model, self.rows)
        _, temperature = self.classifier.fit_temperature(logits, self.wanted)
        losses = self.classifier.losses(logits / temperature, self.wanted).view(len(logits), -1).sum(1)
        return torch.zeros(len(self.trusted)).masked_scatter(self.trusted, -losses).tolist()

    def probe_leads(self, logits: torch.Tensor) -> bool:
        """Whether it gets more validation rows right than these logits do, by over one standard error."""
        read, expected = self.classifier.read, map(self.classifier.name, self.wanted.tolist())
        rows = zip(self.probe_logits, logits, expected, strict=True)
        gains = [
            (read(probe).text == label) - (read(trained).text == label) for probe, trained, label in rows
        ]
        return sum(gains) > sum(map(abs, gains)) ** 0.5

    def blend(self, model: PreTrainedModel, last_weights: Weights, share: float) -> None:
        pairs = ((name, first, last_weights[name]) for name, first in self.first_weights.items())
        restore_weights(model, {name: first.to(last.dtype).lerp(last, share) for name, first, last in pairs})

    def choose(self, model: PreTrainedModel) -> None:
        """How much of the training does best on the validation rows, and the calibration that they ask for."""
        classifier, last_weights = self.classifier, copy_weights(model.eval())
        started = bool(self.starts and self.first_weights)
        self.share, self.calibration = BLEND if started else 1, None
        if not self.rows:
            print("There are too few rows for validation, so the confidence is not calibrated.")
            return
        logits: dict[float, torch.Tensor] = {}
        shares: tuple[float, ...] = (1, BLEND) if started else (1,)
        if started and classifier.reads_text and len(self.rows) < MIN_ROWS_FOR_WHOLE:
            shares = (BLEND,)
        for share in shares:
            self.blend(model, last_weights, share)
            logits[share] = classifier.logits(model, self.rows)
        restore_weights(model, last_weights)
        # On images, training usually beats the probe by far, so a few rows that say otherwise may be chance.
        if self.first_weights and (classifier.reads_text or self.probe_leads(logits[1])):
            logits[0] = self.probe_logits
        self.share = min(logits, key=lambda share: classifier.fit_temperature(logits[share], self.wanted)[0])
        if self.share == 0:
            print("⚠️ On the validation rows, training did not beat the linear probe, so the probe is saved.")
            self.calibration = self.probe_calibration
        else:
            print(f"The validation rows chose to keep {self.share:.0%} of the change that training made.")
            self.calibration = classifier.calibrate(logits[self.share], self.wanted)
        print(f"The confidence is calibrated with the temperature {self.calibration[1]:.2f}.")

    def apply(self, model: PreTrainedModel, more_rows: Sequence[Row] = ()) -> None:
        """Put those choices into the weights. Where the probe was chosen, it also learns `more_rows`."""
        self.blend(model, copy_weights(model.eval()), self.share)
        if not (calibration := self.calibration):
            return
        if self.share == 0:
            layer, calibration = self.probe_with(model, more_rows)
            set_head(model, *layer)
        elif self.starts and self.first_weights:
            # The head learns from the validation rows as far as the probe does.
            add_to_head(model, *(whole - part for part, whole in zip(*self.starts, strict=True)))
        offsets, temperature = calibration
        rescale_head(model, 1 / temperature)
        if (bias := last_layer(model).bias) is not None:
            bias.data += offsets.to(bias.device) / temperature
        elif offsets.any():
            self.classifier.offsets = offsets / temperature

    def probe_with(self, model: PreTrainedModel, rows: Sequence[Row]) -> tuple[Layer, Calibration]:
        """Fitted afresh, since more rows also show better which labels are wrong."""
        if not rows:
            return self.probe, self.probe_calibration
        classifier, targets = self.classifier, self.classifier.targets
        more = classifier.features(model, rows), torch.tensor([targets.value_of(row) for row in rows])
        fitted = self.fit_probe(*map(torch.cat, zip(self.known, more, strict=True)))
        return fitted.layer, fitted.calibration


def show_wrong_labels(
    texts: Sequence[tuple[str, ...]],
    labels: Sequence[str],
    logits: torch.Tensor,
    wanted: torch.Tensor,
    wrong: torch.Tensor,
) -> None:
    ending = ", and are not trained on. The clearest:" if wrong.any() else "."
    print(f"{int(wrong.sum()):,} of {len(texts):,} training labels look wrong{ending}")
    likeliest, places = logits.max(1), wrong.nonzero()[:, 0].tolist()
    for at in sorted(places, key=lambda at: float(logits[at, wanted[at]] - likeliest.values[at]))[:5]:
        print(
            f"  {texts[at][0]!r:.100} is {labels[wanted[at]]}, and seems to be {labels[likeliest.indices[at]]}"
        )
