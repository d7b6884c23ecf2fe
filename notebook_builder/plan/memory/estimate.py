"""How much GPU memory a run needs at its worst moment. benchmarks/trace_memory.py checks it."""

from dataclasses import dataclass, replace
from functools import lru_cache

from ...catalog.architecture import Architecture
from ...catalog.gpus import Gpu
from ...catalog.model_facts import GIB, ModelFacts, guess_facts
from ...recipe import LoraOptions
from .activations import FP32
from .encoder_decoder import encoder_decoder_generation_bytes, encoder_decoder_peaks
from .layer_stack import Peaks, stack_cost
from .parameters import loaded_shape, select_trainable
from .run_shape import Dtype, RunShape
from .weights import optimizer_bytes, trainable_bytes, weight_bytes

__all__ = ["MemoryEstimate", "RunShape", "estimate_memory"]

LOSS_TILE_TOKENS, LOSS_TILE_WORDS = 4096, 32768
T5_WORDS = 32128
JUDGED_BATCH = 4, 1024  # helpers.training.reward_model scores 4,096 tokens at once
CUDA_CONTEXT_GIB = 0.4
NCCL_GIB = 0.3  # its kernels and buffers, with several GPUs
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
    shape = loaded_shape(model, run.method)
    trainable = select_trainable(shape, run.lora)
    adapter, gradients = trainable_bytes(trainable, run)
    optimizer, stepping = optimizer_bytes(trainable, run)

    kept, layers, attention, loss = (encoder_decoder_peaks if shape.encoder_depth else _peaks)(shape, run)
    if model.seq2seq and not model.modelled:  # the decoder that stands in would have a chunked head
        loss = run.batch_size * run.length * max(shape.vocab_size, T5_WORDS) * 3 * FP32
    embedding = _embedding_gradient_bytes(shape, run, trainable.saved)
    caution = 1 if model.modelled else CAUTION
    training = max(caution * kept + loss, caution * layers, embedding, stepping)
    attention = min(attention, training - loss)
    # Held-out loss always needs less than training on the same batch. The other stages hold no gradients,
    # and the answers before and after training are generated without an optimizer.
    other_stages = max(
        caution * _sample_bytes(shape, run) - optimizer,
        caution * _generation_bytes(shape, run, run.rollouts, run.length, run.answer_length),
        _judging_bytes(run.reward_model_parameters, run.dtype),
    )

    sizes = {
        "Weights": weight_bytes(model, run),
        "Adapter": adapter * (1 + run.reference),  # TRL's reference is a frozen copy of it
        "Gradients": gradients * (1 + (run.processes > 1)),  # and the buckets that they are averaged in
        "Optimizer": optimizer,
        "Activations": training - attention - loss,
        "Attention": attention,
        "Loss": loss,
        "Evaluation and generation": max(other_stages - gradients - training, 0),
    }
    parts = {label: size / GIB for label, size in sizes.items()}
    guests = {
        "Reward model": run.reward_model_parameters * run.item_bytes / GIB,
        "vLLM": run.vllm_share * gpu.capacity_gib,
    }
    own, weights = sum(parts.values()), parts["Weights"]
    slack = SLACK_ON_WEIGHTS * (weights + guests["Reward model"]) + SLACK_ON_THE_REST * (own - weights)
    parts["Overhead"] = CUDA_CONTEXT_GIB + NCCL_GIB * (run.processes > 1) + slack
    parts |= {label: size for label, size in guests.items() if size}
    peak = sum(parts.values())
    fits = gpu.is_cpu or peak <= gpu.capacity_gib
    return MemoryEstimate(parts, own + sum(guests.values()), peak, gpu.capacity_gib, fits, model.modelled)


def _peaks(shape: Architecture, run: RunShape) -> Peaks:
    stack, size = stack_cost(shape, run), (run.sequences * run.length, run.length)
    kept, layers = stack.kept.at(*size), max(moment.at(*size) for moment in stack.training_moments)
    if run.reference and run.method in ("dpo", "kto"):  # Its pass comes between the forward and backward.
        layers = max(layers, kept + max(moment.at(*size) for moment in stack.inference_moments))
    trains_head = "lm_head" in select_trainable(shape, run.lora).saved
    loss = 0 if run.method == "reward" else _loss_bytes(shape, run, trains_head)
    return Peaks(kept, layers, stack.attention.at(*size), loss)


def _loss_bytes(shape: Architecture, run: RunShape, trains_head: bool) -> int:
    """TRL's chunked head, in its backward pass: one tile of logits, and gradients gathered in fp32."""
    tokens, item = run.sequences * min(run.answer_length or run.length, run.length), run.item_bytes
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


def _sample_bytes(shape: Architecture, run: RunShape) -> float:
    """Generating answers to held-out rows, which a run under FSDP leaves out."""
    if shape.encoder_depth:
        return encoder_decoder_generation_bytes(shape, run)
    rows = 0 if run.sharded else run.generation_batch
    return _generation_bytes(shape, run, rows, run.generation_length)


def _generation_bytes(shape: Architecture, run: RunShape, rows: int, length: int, answer: int = 0) -> float:
    """Reading the prompts or writing the last token. With no `answer`, all is prompt, which costs more."""
    if not rows:
        return 0
    stack, prompt = stack_cost(shape, run), max(length - answer, 1)
    reading = max(moment.at(rows * prompt, prompt) for moment in stack.inference_moments)
    # One layer's keys and values, repeated for each head; or the logits on their way to a token.
    repeated = 2 * max(layer.heads * layer.head_dim for layer in shape.layers) * run.item_bytes
    writing = rows * max(length * repeated, 3 * shape.vocab_size * FP32)
    return rows * stack.cache_per_row + max(
        rows * prompt * stack.cache_per_token + reading, rows * length * stack.cache_per_token + writing
    )


@lru_cache(maxsize=16)
def _judging_bytes(parameters: int, dtype: Dtype) -> float:
    """A reward model at work, taken for a usual decoder of its size."""
    if not parameters:
        return 0
    run = RunShape("none", False, dtype, LoraOptions(), "", 2, 0, False, False, "sdpa", 0, 0)
    return _generation_bytes(guess_facts("judge", parameters=parameters).architecture, run, *JUDGED_BATCH)
