"""Passing held-out rows through a model, in batches that fit."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch
from peft import PeftModel
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from ..platform.hardware import ran_out_of_memory
from ..tokens.columns import split_at_answer
from ..tokens.encoders import IGNORED, Tokens

Result = TypeVar("Result")


@contextmanager
def evaluating(model: PreTrainedModel, dtype: torch.dtype) -> Iterator[None]:
    model.eval()
    with torch.no_grad(), torch.autocast(model.device.type, dtype, enabled=dtype != torch.float32):
        yield


def in_batches(sizes: list[int], budget: int, compute: Callable[[list[int]], list[Result]]) -> list[Result]:
    """`compute` gets the positions of items of like size and about `budget` tokens, fewer if memory runs out."""
    waiting = sorted(range(len(sizes)), key=lambda index: -sizes[index])
    results: dict[int, Result] = {}
    while waiting:
        batch = waiting[: max(1, min(32, budget // sizes[waiting[0]]))]
        try:
            results.update(zip(batch, compute(batch), strict=True))
            waiting = waiting[len(batch) :]
        except RuntimeError as error:
            if len(batch) == 1 or not ran_out_of_memory(error):
                raise
            budget = len(batch) * sizes[batch[0]] // 2
        torch.cuda.empty_cache()  # cuBLAS and Triton cannot use what torch keeps.
    return [results[index] for index in range(len(sizes))]


def padded(lists: list[list[int]], filler: int, device: torch.device, side: str = "right") -> torch.Tensor:
    tensors = [torch.tensor(values, device=device) for values in lists]
    return pad_sequence(tensors, batch_first=True, padding_value=filler, padding_side=side)


def as_inputs(rows: list[list[int]], model: PreTrainedModel, side: str = "right") -> dict[str, torch.Tensor]:
    ids = padded(rows, model.generation_config.pad_token_id, model.device, side)
    return {
        "input_ids": ids,
        "attention_mask": padded([[1] * len(row) for row in rows], 0, model.device, side),
    }


def check_finite(values: list[float]) -> list[float]:
    if not math.isfinite(total := abs(sum(values))):
        advice = 'In float16, set PRECISION = "float32". Else lower the learning rate. Then Run all.'
        raise RuntimeError(f"The held-out loss is {total}: the numbers overflowed. {advice}")
    return values


def log_probs_of(model: PreTrainedModel, sequences: list[Tokens]) -> list[float]:
    """Of each sequence's trained tokens, added up."""
    from trl.trainer.utils import add_fused_lm_head  # Not sooner: importing trl starts the trackers.

    base = model.get_base_model() if isinstance(model, PeftModel) else model
    if "forward" not in vars(base):
        add_fused_lm_head(base)  # TRL's loss head, which never holds a whole batch's logits.

    def compute(batch: list[int]) -> list[float]:
        inputs = as_inputs([sequences[at]["input_ids"] for at in batch], model)
        labels = padded([sequences[at]["labels"] for at in batch], IGNORED, model.device)
        return base(**inputs, labels=labels, fused_lm_head=True).log_probs.sum(dim=1).tolist()

    return check_finite(in_batches([len(sequence["labels"]) for sequence in sequences], 2048, compute))


def decoder_log_probs_of(model: PreTrainedModel, sequences: list[Tokens]) -> list[float]:
    """The same for an encoder-decoder model."""

    def compute(batch: list[int]) -> list[float]:
        parts = [split_at_answer(sequences[at]) for at in batch]
        labels = padded([part["labels"] for part in parts], IGNORED, model.device)
        logits = model(**as_inputs([part["input_ids"] for part in parts], model), labels=labels).logits
        losses = torch.nn.functional.cross_entropy(logits.float().transpose(1, 2), labels, reduction="none")
        return (-losses.sum(dim=1)).tolist()

    return check_finite(in_batches([len(sequence["labels"]) for sequence in sequences], 2048, compute))


def mean_loss(log_probs: list[float], sequences: list[Tokens]) -> float | None:
    trained = sum(label != IGNORED for sequence in sequences for label in sequence["labels"][1:])
    return -sum(log_probs) / trained if trained else None
