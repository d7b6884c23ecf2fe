"""Attention within each row of a packed sequence."""

from collections.abc import Callable
from functools import partial
from unittest.mock import patch

import torch
from transformers import AttentionInterface, PreTrainedModel
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from .checking import Changes
from .patching import patch_while_alive


def row_attention(base: PreTrainedModel) -> Changes:
    """A speed-up: attend within each row of a packed sequence, not over its whole masked square."""
    attend = partial(_attend, sdpa_attention_forward)  # Plain for other models.
    patch_while_alive(base, patch.dict(AttentionInterface._global_mapping, sdpa=attend))
    yield base.base_model, _with_row_sizes


def _with_row_sizes(
    _: torch.nn.Module, plain: Callable[..., object], *given: object, **named: object
) -> object:
    ends = named.get("cu_seq_lens_q")
    sizes = list(filter(None, ends.diff().tolist())) if isinstance(ends, torch.Tensor) else []
    return plain(*given, **named, row_sizes=sizes)


def _attend(
    sdpa: Callable[..., tuple[torch.Tensor, None]],
    module: torch.nn.Module,
    *states: torch.Tensor,
    row_sizes: list[int] | None = None,
    **named: int,
) -> tuple[torch.Tensor, None]:
    """`states` are the queries, the keys, the values and the mask."""
    if not row_sizes or max(row_sizes) > (named.get("sliding_window") or max(row_sizes)):
        return sdpa(module, *states, **named)
    rows = (each.transpose(0, 1).flatten(1, 2)[None].split(row_sizes, dim=2) for each in states[:3])
    results = [sdpa(module, *row, None, **named)[0] for row in zip(*rows, strict=True)]
    return torch.cat(results, dim=1).view(len(states[0]), -1, *results[0].shape[2:]), None
