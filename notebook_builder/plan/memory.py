"""How much GPU memory a run needs at its worst moment. benchmarks/trace_memory.py checks it."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import lru_cache

from ..catalog.architecture import Architecture
from ..catalog.gpus import Gpu
from ..catalog.model_facts import GIB, ModelFacts
from .activations import FP32, Cost, LayerRun, total
from .parameters import select_trainable
from .run_shape import RunShape
from .weights import optimizer_bytes, trainable_bytes, weight_bytes

__all__ = ["MemoryEstimate", "RunShape", "estimate_memory"]

LOSS_TILE_TOKENS, LOSS_TILE_WORDS = 4096, 32768
CUDA_CONTEXT_GIB = 0.4
# The allocator's slack, as a share of what is allocated. Weights are placed once, and waste little.
SLACK_ON_WEIGHTS, SLACK_ON_THE_REST = 0.03, 0.2
CAUTION = 1.5  # on the activations of an architecture that is not modelled


@dataclass(frozen=True)
class MemoryEstimate:
    parts: dict[str, float]  # GiB by label, in the order of a stacked bar; they add up to peak_gib
    allocated_gib: float  # the peak of live tensors
    peak_gib: float  # with the CUDA context and the allocator's slack
    capacity_gib: float
    fits: bool
    modelled: bool  # False: a cautious figure for an architecture whose layers are not known


@dataclass(frozen=True)
class _Stack:
    """The layers' costs, added up."""

    kept: Cost  # when the forward pass ends
    attention: Cost  # the part of the peak that is shown as attention
    training_moments: tuple[Cost, ...]
    inference_moments: tuple[Cost, ...]
    cache_per_token: int  # keys and values while generating
    cache_per_row: int  # recurrent state


def estimate_memory(model: ModelFacts, gpu: Gpu, run: RunShape) -> MemoryEstimate:
    if model.prequantized:
        run = replace(run, quantization=model.prequantized)
    shape, tokens, length = model.architecture, run.batch_size * run.length, run.length
    trainable = select_trainable(shape, run.lora)
    stack = _stack(shape, *_without_sizes(run, shape))
    adapter, gradients = trainable_bytes(trainable, run)
    optimizer, stepping = optimizer_bytes(trainable, run)

    loss, kept = _loss_bytes(shape, run, "lm_head" in trainable.saved), stack.kept.at(tokens, length)
    layers = max(moment.at(tokens, length) for moment in stack.training_moments)
    embedding = _embedding_gradient_bytes(shape, run, trainable.saved)
    caution = 1 if model.modelled else CAUTION
    training = max(caution * kept + loss, caution * layers, embedding, stepping)
    attention = min(stack.attention.at(tokens, length), training - loss)
    # Held-out loss always needs less than training on the same batch. Generation runs without an optimizer.
    generation = caution * _generation_bytes(shape, run, stack) - gradients - optimizer

    sizes = {
        "Weights": weight_bytes(model, run),
        "Adapter": adapter,
        "Gradients": gradients,
        "Optimizer": optimizer,
        "Activations": training - attention - loss,
        "Attention": attention,
        "Loss": loss,
        "Evaluation and generation": max(generation - training, 0),
    }
    parts = {label: size / GIB for label, size in sizes.items()}
    allocated, weights = sum(parts.values()), parts["Weights"]
    parts["Overhead"] = (
        CUDA_CONTEXT_GIB + SLACK_ON_WEIGHTS * weights + SLACK_ON_THE_REST * (allocated - weights)
    )
    peak = sum(parts.values())
    fits = gpu.is_cpu or peak <= gpu.capacity_gib
    return MemoryEstimate(parts, allocated, peak, gpu.capacity_gib, fits, model.modelled)


def _without_sizes(run: RunShape, shape: Architecture) -> tuple[RunShape, bool, bool]:
    """What the layers' costs depend on, so that runs of other sizes share them."""
    # Only a lone, unpacked row goes without a mask, and then only in layers that see all of it.
    masked = run.packing or run.batch_size > 1
    windowed = run.length >= shape.smallest_window
    sizeless = replace(
        run, batch_size=0, length=0, generation_batch=0, generation_length=0, packing=False, optim=""
    )
    return sizeless, masked, windowed


@lru_cache(maxsize=256)
def _stack(shape: Architecture, run: RunShape, masked: bool, windowed: bool) -> _Stack:
    trainable, item, hidden = select_trainable(shape, run.lora), run.item_bytes, shape.hidden_size
    promoted = run.lora.use_dora and run.quantization != "none"
    if run.dtype == "float16":  # a trained fp32 embedding or norm promotes what follows it
        promoted |= any(path != "lm_head" for path in trainable.saved)
    stream = FP32 if promoted else item

    costs, known = [], {}
    for layer, layer_ranks in zip(shape.layers, trainable.layer_ranks, strict=True):
        if (layer, layer_ranks) not in known:
            ranks = {module: rank for module, rank in zip(layer.modules, layer_ranks, strict=True) if rank}
            has_mask = masked or (windowed and layer.window is not None)
            known[layer, layer_ranks] = LayerRun(shape, layer, ranks, run, has_mask, stream).cost()
        costs.append(known[layer, layer_ranks])
    counts = Counter(costs)

    kinds_of_mask = len({layer.window for layer in shape.layers if layer.mixer == "attention"})
    mask_bytes = item if run.attention == "eager" else (masked or windowed) and run.attention == "sdpa"
    masks = Cost(per_pair=kinds_of_mask * mask_bytes)
    per_layer_inputs = len(shape.layers) * shape.per_layer_input
    start = Cost(per_token=hidden * stream + per_layer_inputs * (FP32 + 2 * item))
    last_norm = Cost(per_token=hidden * (FP32 + stream))
    if run.activation_checkpointing:
        inputs = Cost(per_token=len(costs) * hidden * stream)
        before = total(start, masks, inputs, *(total(cost.pinned, times=n) for cost, n in counts.items()))
        # Autocast holds its copies of the adapters until the whole forward pass ends.
        kept = total(before, last_norm, Cost(trainable.adapter * item * (run.adapter_bytes > item)))
        moments = [total(before, m, total(c.pinned, times=-1)) for c in counts for m in c.training_moments]
        attention = total(masks, max((cost.attention for cost in counts), key=lambda cost: cost[::-1]))
    else:
        layers = total(start, *(total(cost.kept, times=n) for cost, n in counts.items()))
        kept = total(layers, last_norm)
        moments = [
            total(layers, moment, total(costs[-1].kept, times=-1)) for moment in costs[-1].training_moments
        ]
        attention = total(*(total(cost.attention, times=n) for cost, n in counts.items()))
    inference = Cost(
        0, per_layer_inputs * 2 * item, kinds_of_mask * (item if run.attention == "eager" else 1)
    )
    cached = [layer for layer in shape.layers if layer.mixer == "attention" and not layer.shares_kv]
    recurrent = [layer for layer in shape.layers if layer.mixer == "delta_rule"]
    return _Stack(
        kept,
        attention,
        tuple(moments),
        tuple(total(inference, moment) for cost in counts for moment in cost.inference_moments),
        cache_per_token=sum(2 * layer.kv_heads * layer.head_dim * item for layer in cached),
        cache_per_row=sum(layer.heads * layer.head_dim**2 * FP32 for layer in recurrent),
    )


def _loss_bytes(shape: Architecture, run: RunShape, trains_head: bool) -> int:
    """TRL's chunked head, in its backward pass: one tile of logits, and gradients gathered in fp32."""
    tokens, item = run.batch_size * run.length, run.item_bytes
    size = min(tokens, LOSS_TILE_TOKENS) * LOSS_TILE_WORDS * item
    size += tokens * shape.hidden_size * (FP32 + item)
    if trains_head:
        head = shape.vocab_size * shape.hidden_size
        size += head * FP32 + (head * item if run.dtype == "bfloat16" else 0)
        size += 2 * LOSS_TILE_WORDS * shape.hidden_size * item * (run.dtype == "float16")
    return size


def _embedding_gradient_bytes(shape: Architecture, run: RunShape, saved: frozenset[str]) -> int:
    """A trained embedding gets a whole new gradient before that is added to the one it has."""
    trained = (
        module.weights for module in shape.outer if module.kind == "embedding" and module.path in saved
    )
    return max(trained, default=0) * (2 if run.dtype == "bfloat16" else FP32)


def _generation_bytes(shape: Architecture, run: RunShape, stack: _Stack) -> float:
    """As if all of the length were prompt, which costs more than tokens that come one by one."""
    rows, length = run.generation_batch, run.generation_length
    cache = rows * (length * stack.cache_per_token + stack.cache_per_row)
    working = max(moment.at(rows * length, length) for moment in stack.inference_moments)
    return cache + max(working, 3 * rows * shape.vocab_size * FP32) if rows else 0
