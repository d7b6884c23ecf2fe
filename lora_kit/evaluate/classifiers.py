"""Training and measuring a head, with a class for one label, several labels and a number."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Generic, TypeVar
from unittest.mock import patch

import torch
from sklearn.base import BaseEstimator
from sklearn.linear_model import Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, one_hot
from transformers import PreTrainedModel, PreTrainedTokenizerBase
from transformers.modeling_outputs import SequenceClassifierOutput

from ..infer.classifiers import Head
from ..io.targets import OneLabel, Quantity, split_labels
from ..io.types import Row
from ..tokens.classifying import texts_to_classify
from ..train.heads import last_layer
from .metric import Answer, Outcome

Learned = TypeVar("Learned", OneLabel, Quantity)
LABEL_SMOOTHING = 0.1
# The share of right answers that is given up to catch texts that resemble no label. New texts lose a few times more.
LOST_TO_OTHER = 0.005
COMMON_OTHER = 0.2  # With this share of the rows, training alone teaches that label.
THRESHOLDS = (
    0.5,
    0.4,
    0.6,
    0.3,
    0.2,
)  # For each of several labels. Of equally good ones, the first is taken.


class Classifier(Head, Generic[Learned]):
    """A head that is being trained. It answers with the code of the saved one."""

    reads_text = True

    def __init__(
        self, tokenizer: PreTrainedTokenizerBase, targets: Learned, class_weights: bool = False
    ) -> None:
        super().__init__(tokenizer, targets.labels, targets.problem_type)
        self.class_weights = class_weights
        self.targets: Learned = targets

    def losses(self, logits: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def trained_losses(self, logits: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
        return self.losses(logits, wanted)

    def units(self, model: PreTrainedModel) -> tuple[float, float]:
        """The scale and the shift that turn the outputs of a head in training into its answers."""
        return 1, 0

    def grade(self, expected: str, answer: str) -> dict[str, float]:
        return {"accuracy": answer == expected, "matches": answer == expected}

    def loss_for(self, model: PreTrainedModel) -> Callable[..., torch.Tensor]:
        """For the trainer, which counts the items of a whole step over all batches and GPUs."""
        scale, shift = self.units(model)

        def loss(
            output: SequenceClassifierOutput, labels: torch.Tensor, num_items_in_batch: int
        ) -> torch.Tensor:
            logits = output.logits.float() * scale + shift
            plain, trained = self.losses(logits, labels).sum(), self.trained_losses(logits, labels).sum()
            # The gradient is the trained loss's. The value is the plain one's, so that the curves compare.
            return (trained + (plain - trained).detach()) / (num_items_in_batch or labels.numel())

        return loss

    def shown(self, row: Row) -> list[str]:
        """What stands for the row's inputs in a table."""
        return texts_to_classify(row)

    def identify(self, row: Row) -> tuple[str, ...]:
        """Equal for rows with the same inputs."""
        return tuple(texts_to_classify(row))

    def features(self, model: PreTrainedModel, rows: Sequence[Row]) -> torch.Tensor:
        """What the head's last layer is given."""
        with patch.object(last_layer(model), "forward", lambda inputs: inputs.float()):
            return self.logits(model, rows)

    def outcome(self, rows: Sequence[Row], answers: Sequence[Answer]) -> Outcome:
        samples = [
            ("\n\n".join(self.shown(row)), self.targets.expected(row), answer.text)
            for row, answer in zip(rows, answers, strict=True)
        ]
        grades = [self.grade(expected, answer) for _, expected, answer in samples]
        values = {name: [float(each[name]) for each in grades] for name in (grades[0] if grades else ())}
        return Outcome(None, samples, values, answers)

    def learnable(self, logits: torch.Tensor, rows: Sequence[Row]) -> tuple[torch.Tensor, torch.Tensor]:
        """The logits and the targets of those rows whose label the head has."""
        values = [self.targets.value_of(row) for row in rows]
        known = [at for at, value in enumerate(values) if value is not None]
        return logits[known], torch.tensor([values[at] for at in known])

    def measure(self, model: PreTrainedModel, rows: Sequence[Row], finished: bool = True) -> Outcome:
        scale, shift = (1, 0) if finished else self.units(model)
        logits = self.logits(model, rows) * scale + shift
        outcome = self.outcome(rows, list(map(self.read, logits)))
        logits, wanted = self.learnable(logits, rows)
        return outcome._replace(loss=self.held_out_loss(logits, wanted) if len(wanted) else None)

    def held_out_loss(self, logits: torch.Tensor, wanted: torch.Tensor) -> float:
        return self.losses(logits, wanted).mean().item()


class LabelClassifier(Classifier[OneLabel]):
    """Trains, measures and asks a head that gives each text one label."""

    def losses(self, logits: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
        return cross_entropy(logits, wanted, reduction="none")

    def trained_losses(self, logits: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
        losses = cross_entropy(logits, wanted, reduction="none", label_smoothing=LABEL_SMOOTHING)
        counts = logits.new_tensor([self.targets.counts[label] for label in self.targets.labels])
        return losses * counts.mean() / counts[wanted] if self.class_weights else losses

    def softened(self, wanted: torch.Tensor, doubt: float) -> torch.Tensor:
        return one_hot(wanted, len(self.targets.labels)) * (1 - doubt) + doubt / len(self.targets.labels)

    def fit_temperature(self, logits: torch.Tensor, wanted: torch.Tensor) -> tuple[float, float]:
        """The least loss, and the temperature that gives it. No answer depends on that."""
        # Without some doubt, rows that are all right would ask for endless confidence (Platt, 1999).
        soft = self.softened(wanted, 1 / (len(wanted) + 2))
        temperatures = torch.logspace(-1.5, 1, 101).tolist()
        return min((self.held_out_loss(logits / each, soft), each) for each in temperatures)

    def fit_offsets(self, logits: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
        """Raises the logit of a label such as "other". Its own rows are too few to say how far, so the rest do."""
        offsets, other = torch.zeros(logits.shape[1]), self.targets.other
        if (
            other is None
            or self.targets.counts[self.targets.labels[other]] >= COMMON_OTHER * self.targets.rows
        ):
            return offsets
        right = logits[(logits.argmax(1) == wanted) & (wanted != other)]
        margins = right.amax(1) - right[:, other]
        # The zero keeps the offset small where there are few margins.
        offsets[other] = torch.cat([margins, torch.zeros(1)]).quantile(LOST_TO_OTHER)
        return offsets

    def calibrate(self, logits: torch.Tensor, wanted: torch.Tensor) -> tuple[torch.Tensor, float]:
        """What to add to the logits, and then to divide them by. These must be of rows that were not learned."""
        offsets = self.fit_offsets(logits, wanted)
        return offsets, self.fit_temperature(logits + offsets, wanted)[1]

    def guess(self, train_rows: Sequence[Row]) -> dict[str, Answer]:
        return {"commonest": Answer(Counter(map(self.targets.expected, train_rows)).most_common(1)[0][0])}

    def linear_model(self) -> BaseEstimator:
        return LinearSVC(random_state=0)


class MultiLabelClassifier(LabelClassifier):
    """Trains, measures and asks a head that gives each text any number of labels."""

    def losses(self, logits: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
        return binary_cross_entropy_with_logits(logits, wanted, reduction="none")

    def trained_losses(self, logits: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
        counts = logits.new_tensor([self.targets.counts[label] for label in self.targets.labels])
        # The whole ratio of absent to present would have it name rare labels far too often.
        weights = (self.targets.rows / counts - 1).clamp(min=1).sqrt() if self.class_weights else None
        return binary_cross_entropy_with_logits(logits, wanted, pos_weight=weights, reduction="none")

    def fit_offsets(self, logits: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
        """The threshold with the best micro F1. All labels share it, since most have too few rows for their own."""

        def f1(threshold: torch.Tensor) -> float:
            chosen = self.choose(logits - threshold)
            return float(2 * (chosen * wanted).sum() / (chosen.sum() + wanted.sum()).clamp(min=1))

        return -max(torch.tensor(THRESHOLDS).logit(), key=f1).repeat(logits.shape[1])

    def grade(self, expected: str, answer: str) -> dict[str, float]:
        wanted, given = ({*split_labels(text, ";")} for text in (expected, answer))
        shared = len(wanted & given) / len(wanted | given) if wanted or given else 1
        return {**super().grade(expected, answer), "label_overlap": shared}

    def softened(self, wanted: torch.Tensor, doubt: float) -> torch.Tensor:
        return (wanted - doubt / len(self.targets.labels)).abs()

    def linear_model(self) -> BaseEstimator:
        return OneVsRestClassifier(LinearSVC(random_state=0, class_weight="balanced"))


class Regressor(Classifier[Quantity]):
    """The head learns in standard deviations, which become the rows' own unit when it is saved."""

    def units(self, model: PreTrainedModel) -> tuple[float, float]:
        centred = last_layer(model).bias is not None  # A decoder's head has no bias that could hold the mean.
        mean, spread = self.targets.mean, self.targets.spread
        return (spread, mean) if centred else (math.hypot(spread, mean), 0)

    def losses(self, logits: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
        return ((logits - wanted) / self.targets.spread) ** 2

    def grade(self, expected: str, answer: str) -> dict[str, float]:
        return {"mean_error": abs(float(answer) - float(expected))}

    def guess(self, train_rows: Sequence[Row]) -> dict[str, Answer]:
        numbers = sorted(float(self.targets.expected(row)) for row in train_rows)
        return {"median": Answer(self.name(numbers[len(numbers) // 2]))}

    def linear_model(self) -> BaseEstimator:
        return Ridge()


CLASSIFIERS: Mapping[str, Callable[..., LabelClassifier | Regressor]] = {
    "single_label_classification": LabelClassifier,
    "multi_label_classification": MultiLabelClassifier,
    "regression": Regressor,
}
