"""Finding the rows whose given answer is most likely wrong."""

from collections.abc import Callable, Container, Sequence
from contextlib import suppress

import torch

from ..evaluate.losses import CERTAIN
from ..evaluate.metric import Metric, Outcome
from ..io.answer_kinds import up_to_answer
from ..io.targets import Targets
from ..io.types import Row
from ..tokens.encoders import Encoder, Tokens
from ..tokens.media_ids import Key, key_of
from .sheet import ToReview

MAX_DOUBTED = 200
MAX_DISAGREEING = 40
MAX_SCORED, MAX_ASKED = (
    300,
    16,
)  # Training rows whose loss is measured, and of those the ones that are answered.


def doubt_labels(rows: Sequence[Row], logits: torch.Tensor, targets: Targets) -> list[ToReview]:
    """Those whose label is least likely come first. The `logits` are of a model that did not learn the row."""
    log_probs, doubted = logits.log_softmax(1), []
    for row, own in zip(rows, log_probs, strict=True):
        wanted, best = targets.value_of(row), int(own.argmax())
        if isinstance(wanted, int) and wanted != best and "labelled_by" not in row:
            reason = (
                f"Its label may be wrong. Judged by the other rows, that has a probability of {own[wanted].exp():.0%}, "
                f"and the suggested one {own[best].exp():.0%}."
            )
            doubted.append((float(own[wanted]), ToReview(row, targets.labels[best], reason)))
    return [each for _, each in sorted(doubted, key=lambda pair: pair[0])[:MAX_DOUBTED]]


def least_likely(
    rows: Sequence[Row],
    encoder: Encoder,
    limit: int,
    log_probs: Callable[[list[Tokens]], list[float]],
    learned: Container[Key],
) -> list[Row]:
    """Of a sample of the training rows, those whose answer the model has learned least, and may not write."""
    sample, sequences = [], []
    for row in rows[:MAX_SCORED]:  # They are shuffled.
        with suppress(ValueError):  # It was left out of training too.
            sequence = encoder(up_to_answer(row), train_on="last")[-1]
            if len(sequence["labels"]) <= limit and key_of(sequence["input_ids"]) not in learned:
                sample.append(row)
                sequences.append(sequence)
    scores = log_probs(sequences)
    unsure = [at for at, score in enumerate(scores) if score <= CERTAIN]
    return [sample[at] for at in sorted(unsure, key=scores.__getitem__)[:MAX_ASKED]]


def doubt_answers(rows: Sequence[Row], outcome: Outcome, metrics: Sequence[Metric]) -> list[ToReview]:
    """Those on which the model and the given answer disagree most, by the first metric that grades each row."""
    metric = next((each for each in metrics if len(outcome.values.get(each.name, ())) == len(rows)), None)
    if not (rows and metric) or len(outcome.samples) != len(rows):
        return []
    errors = [1 - grade if metric.higher_is_better else grade for grade in outcome.values[metric.name]]
    worst = sorted((at for at, error in enumerate(errors) if error > 1e-3), key=lambda at: -errors[at])
    reason = "The model answers otherwise. Correct the given answer if that is the one that is wrong."
    return [ToReview(rows[at], outcome.samples[at][2], reason) for at in worst[:MAX_DISAGREEING]]
