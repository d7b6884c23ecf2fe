"""How much GPU memory a run needs at its worst moment. benchmarks/trace_memory.py checks it."""

from dataclasses import dataclass, replace

from ..catalog.architecture import Architecture
from ..catalog.gpus import Gpu
from ..catalog.model_facts import GIB, ModelFacts
from .activations import FP32
from .layer_stack import StackCost, stack_cost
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


def estimate_memory(model: ModelFacts, gpu: Gpu, run: RunShape) -> MemoryEstimate:
    if model.prequantized:
        run = replace(run, quantization=model.prequantized)
    shape, tokens, length = model.architecture, run.batch_size * run.length, run.length
    trainable = select_trainable(shape, run.lora)
    stack = stack_cost(shape, run)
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


def _generation_bytes(shape: Architecture, run: RunShape, stack: StackCost) -> float:
    """As if all of the length were prompt, which costs more than tokens that come one by one."""
    rows, length = run.generation_batch, run.generation_length
    cache = rows * (length * stack.cache_per_token + stack.cache_per_row)
    working = max(moment.at(rows * length, length) for moment in stack.inference_moments)
    return cache + max(working, 3 * rows * shape.vocab_size * FP32) if rows else 0
