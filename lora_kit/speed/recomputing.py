"""Recomputing only the layers that a batch has no room to keep."""

from collections.abc import Callable
from functools import partial

import torch
from transformers import PreTrainedModel

from .checking import Changes, Speedup
from .limits import share_kept


def selective_recompute(plain: int, checkpointed: int) -> Speedup:
    """A speed-up: recompute only the layers whose activations do not fit.

    Takes the tokens that fit in a batch without activation checkpointing, and with it.
    """

    def changes(base: PreTrainedModel) -> Changes:
        def forward(
            share: float,
            layer: torch.nn.Module,
            usual: Callable[..., object],
            states: torch.Tensor,
            *more: object,
            **named: object,
        ) -> object:
            if share <= share_kept(states.shape[:2].numel(), base.tokens_kept, checkpointed):
                usual = partial(type(layer).forward.__wrapped__, layer)  # Without the checkpoint around it.
            return usual(states, *more, **named)

        base.tokens_kept, layers = plain, base.get_decoder().layers
        for count, layer in enumerate(reversed(layers), 1):  # The backward pass frees the last ones first.
            yield layer, partial(forward, count / len(layers))

    return changes
