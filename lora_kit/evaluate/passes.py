"""Passing held-out rows through a model, in batches that fit."""

import math
import re
from collections.abc import Callable
from typing import TypeVar

import torch
from peft import PeftModel
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from ..runtime.hardware import OUT_OF_MEMORY
from ..runtime.process import run_again
from ..tokens.encoders import IGNORED, Tokens
from ..tokens.sequences import split_at_answer
from .metric import Outcome

Result = TypeVar("Result")
LogProbs = Callable[[PreTrainedModel, list[Tokens]], list[float]]
CERTAIN = math.log(0.5)  # Greedy decoding always writes an answer that is likelier than this.


def in_batches(
    sizes: list[int],
    budget: int,
    compute: Callable[[list[int]], list[Result]],
    max_items: int = 32,
    max_padding: float = 0.4,
) -> list[Result]:
    """`compute` gets the positions of items of like size: about `budget` in all, or fewer if memory runs out.

    No item is smaller than its batch's largest by more than the share `max_padding`.
    """
    waiting = sorted(range(len(sizes)), key=lambda at: -sizes[at])
    results: dict[int, Result] = {}
    while waiting:
        batch = waiting[: max(1, min(max_items, budget // sizes[waiting[0]]))]
        batch = [at for at in batch if sizes[at] >= (1 - max_padding) * sizes[batch[0]]]
        try:
            results.update(zip(batch, compute(batch), strict=True))
            waiting = waiting[len(batch) :]
        except RuntimeError as error:
            if len(batch) == 1 or not re.search(OUT_OF_MEMORY, repr(error)):
                raise
            budget = len(batch) * sizes[batch[0]] // 2
        torch.cuda.empty_cache()  # cuBLAS and Triton cannot use what torch keeps.
    return [results[at] for at in range(len(sizes))]


def padded(
    model: PreTrainedModel, rows: list[list[int]], side: str = "right"
) -> tuple[torch.Tensor, torch.Tensor]:
    """The rows as one tensor, and its attention mask."""
    ids = pad_sequence([torch.tensor(row, device=model.device) for row in rows], True, IGNORED, side)
    return ids.clamp(min=0), (ids != IGNORED).long()


def log_probs_of(model: PreTrainedModel, sequences: list[Tokens]) -> list[float]:
    """Of each sequence's trained tokens, added up."""
    from trl.trainer.utils import add_fused_lm_head  # Not sooner: importing trl starts the trackers.

    base = model.get_base_model() if isinstance(model, PeftModel) else model
    if "forward" not in vars(base):
        add_fused_lm_head(base)  # TRL's loss head, which never holds a whole batch's logits.

    def compute(batch: list[int]) -> list[float]:
        ids, mask = padded(model, [sequences[at]["input_ids"] for at in batch])
        labels = ids.where(padded(model, [sequences[at]["labels"] for at in batch])[1] == 1, IGNORED)
        return base(ids, attention_mask=mask, labels=labels, fused_lm_head=True).log_probs.sum(1).tolist()

    return in_batches([len(sequence["labels"]) for sequence in sequences], 2048, compute)


def decoder_log_probs_of(model: PreTrainedModel, sequences: list[Tokens]) -> list[float]:
    """The same for an encoder-decoder model."""

    def compute(batch: list[int]) -> list[float]:
        parts = [split_at_answer(sequences[at]) for at in batch]
        ids, mask = padded(model, [part["input_ids"] for part in parts])
        written, real = padded(model, [part["labels"] for part in parts])
        labels = written.where(real == 1, IGNORED)
        logits = model(input_ids=ids, attention_mask=mask, labels=labels).logits.float().transpose(1, 2)
        return (-torch.nn.functional.cross_entropy(logits, labels, reduction="none").sum(dim=1)).tolist()

    return in_batches([len(sequence["labels"]) for sequence in sequences], 2048, compute)


def overflowed(symptom: str) -> RuntimeError:
    advice = f'In float16, set PRECISION = "float32". Else lower the learning rate. Then {run_again()}.'
    return RuntimeError(f"{symptom}: the numbers overflowed. {advice}")


def mean_loss(log_probs: list[float], sequences: list[Tokens]) -> float | None:
    if not math.isfinite(loss := -sum(log_probs)):
        raise overflowed(f"The held-out loss is {abs(loss)}")
    trained = sum(label != IGNORED for sequence in sequences for label in sequence["labels"][1:])
    return loss / trained if trained else None


def measure_loss(
    model: PreTrainedModel, sequences: list[Tokens], log_probs: LogProbs = log_probs_of
) -> Outcome:
    """With a value for each sequence. Their mean is the loss, and their spread gives its uncertainty."""
    sums = log_probs(model, sequences)
    if (loss := mean_loss(sums, sequences)) is None:
        return Outcome(None, [], {})
    sizes = [sum(label != IGNORED for label in sequence["labels"][1:]) for sequence in sequences]
    usual = sum(sizes) / len(sizes)
    values = [loss - (total + loss * size) / usual for total, size in zip(sums, sizes, strict=True)]
    return Outcome(loss, [], {"loss": values})
