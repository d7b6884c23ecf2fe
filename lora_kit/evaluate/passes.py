"""Passing held-out rows through a model, in batches that fit."""

import re
from collections.abc import Callable
from typing import TypeVar

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from ..runtime.hardware import OUT_OF_MEMORY
from ..tokens.encoders import IGNORED

Result = TypeVar("Result")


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
