"""Adds up the layers' costs, with or without activation checkpointing."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from ...catalog.architecture import Architecture
from .activations import FP32, Cost, LayerCost, LayerRun, total
from .parameters import Trainable, select_trainable
from .run_shape import RunShape

SIZES = ("batch_size", "length", "rollouts", "answer_length", "generation_batch", "generation_length")
SIZELESS: dict[str, Any] = {
    "packing": False,
    "optim": "",
    "tree_tokens": 0,
    "recompute_limits": (0, 0),
} | dict.fromkeys(SIZES, 0)


@dataclass(frozen=True)
class StackCost:
    kept: Cost  # when the forward pass ends
    attention: Cost  # the part of the peak that is shown as attention
    training_moments: tuple[Cost, ...]
    inference_moments: tuple[Cost, ...]
    cache_per_token: int  # keys and values while generating
    cache_per_row: int  # recurrent state


def first_trained_layer(shape: Architecture, run: RunShape, start: int, end: int) -> int:
    """Where in a stack the backward pass ends. With checkpointing, transformers takes it to the embedding."""
    lora = run.lora
    lower_weights = lora.bias == "all" or not {"lm_head", "score"}.issuperset(lora.modules_to_save)
    # Every layer of a decoder passes gradients on to its encoder.
    if lora.top_layers == "all" or run.activation_checkpointing or lower_weights or start:
        return start
    return max(start, end - lora.top_layers)


def stack_cost(shape: Architecture, run: RunShape) -> StackCost:
    # Only a lone, unpacked row goes without a mask, and then only in layers that see all of it.
    masked = run.packing or run.sequences > 1
    windowed = run.length >= shape.smallest_window
    if not run.packing:
        run = replace(run, speedups=run.speedups - {"row_attention"})
    # The planner tries many sizes of one run, and they share a cache entry.
    return _stack_cost(shape, replace(run, **SIZELESS), masked, windowed)


@lru_cache(maxsize=256)
def _stack_cost(shape: Architecture, run: RunShape, masked: bool, windowed: bool) -> StackCost:
    trainable, item, hidden = select_trainable(shape, run.lora), run.item_bytes, shape.hidden_size
    stream = _stream_bytes(trainable, run)
    counts: Counter[LayerCost] = Counter()
    layers = list(zip(shape.layers, trainable.layer_ranks, strict=True))
    for (layer, layer_ranks), count in Counter(
        layers[first_trained_layer(shape, run, 0, len(layers)) :]
    ).items():
        ranks = {module: rank for module, rank in zip(layer.modules, layer_ranks, strict=True) if rank}
        has_mask = masked or (windowed and layer.window is not None)
        counts[LayerRun(shape, layer, ranks, run, has_mask, stream).cost()] += count

    attending = [layer for layer in shape.layers if layer.mixer == "attention"]
    mask_bytes = len({layer.window for layer in attending}) * (item if run.attention == "eager" else 1)
    has_masks = run.attention == "eager" or (run.attention == "sdpa" and (masked or windowed))
    per_layer_inputs = len(shape.layers) * shape.per_layer_input
    start = Cost(per_token=hidden * stream + per_layer_inputs * (FP32 + item))
    last_norm = Cost(per_token=hidden * (FP32 + stream))
    # Autocast holds its copies of trained weights until the whole forward pass ends.
    has_experts = any(layer.active_experts for layer in shape.layers)
    cast_adapters = Cost(trainable.adapter * item * (run.adapter_bytes > item and not has_experts))
    if run.activation_checkpointing:
        masks = Cost(per_pair=mask_bytes * has_masks)
        inputs = Cost(per_token=len(shape.layers) * hidden * stream)
        held = total(start, masks, inputs, *(total(cost.pinned, times=n) for cost, n in counts.items()))
        kept = total(held, last_norm, cast_adapters)
        moments = [total(held, m, total(c.pinned, times=-1)) for c in counts for m in c.training_moments]
        attention = total(masks, max((cost.attention for cost in counts), key=lambda cost: cost[::-1]))
    else:
        held = total(start, *(total(cost.kept, times=n) for cost, n in counts.items()))
        kept = total(held, last_norm)
        moments = [total(held, m, total(c.kept, times=-1)) for c in counts for m in c.training_moments]
        attention = total(*(total(cost.attention, times=n) for cost, n in counts.items()))

    cast_head = shape.vocab_size * hidden * item * (run.dtype == "float16" and "lm_head" in trainable.saved)
    inference = total(cast_adapters, Cost(cast_head, hidden * FP32 + per_layer_inputs * item, mask_bytes))
    recurrent = [layer for layer in shape.layers if layer.mixer == "delta_rule"]
    return StackCost(
        kept,
        attention,
        tuple(moments),
        tuple(total(inference, moment) for cost in counts for moment in cost.inference_moments),
        cache_per_token=sum(2 * a.kv_heads * a.head_dim * item for a in attending if not a.shares_kv),
        cache_per_row=sum(layer.heads * layer.head_dim**2 * FP32 for layer in recurrent),
    )


def _stream_bytes(trainable: Trainable, run: RunShape) -> int:
    """DoRA's fp32 magnitudes, or a trained fp32 embedding or norm, promote all that follows them."""
    promoted = run.lora.use_dora and run.quantization != "none"
    if run.dtype == "float16":
        promoted |= any("embed_tokens" in path or ".layers." in path for path in trainable.saved)
    return FP32 if promoted else run.item_bytes
