"""How much GPU memory a run needs at its worst moment. benchmarks/trace_memory.py checks it."""

from dataclasses import dataclass, replace
from functools import lru_cache

from lora_kit.speed.limits import share_kept

from ...catalog.architecture import Architecture
from ...catalog.gpus import Gpu
from ...catalog.model_facts import GIB, ModelFacts, guess_facts
from ...recipe import LoraOptions
from .activations import FP32
from .decoder import DECODER_COST, generation_bytes
from .parameters import select_trainable
from .run_shape import Dtype, Peaks, RunShape
from .weights import optimizer_bytes, trainable_bytes, weight_bytes

JUDGED_BATCH = 4, 1024  # lora_kit.train.reward_model scores 4,096 tokens at once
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
    shape = run.cost.as_loaded(model.architecture)
    trainable = select_trainable(shape, run.lora)
    adapter, gradients = trainable_bytes(trainable, run)
    optimizer, stepping = optimizer_bytes(trainable, run)

    kept, layers, attention, loss = _peaks(shape, run)
    embedding = _embedding_gradient_bytes(shape, run, trainable.saved)
    caution = 1 if model.modelled else CAUTION
    training = max(caution * kept + loss, caution * layers, embedding, stepping)
    attention = min(attention, training - loss)
    # Held-out loss always needs less than training on the same batch. The other stages hold no gradients,
    # and the answers before and after training are generated without an optimizer.
    other_stages = max(
        caution * run.cost.sample_bytes(shape, run) - optimizer,
        caution * generation_bytes(shape, run, run.rollouts, run.length, run.answer_length),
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
    other_models = {
        "Reward model": run.reward_model_parameters * run.item_bytes / GIB,
        "vLLM": run.vllm_share * gpu.capacity_gib,
    }
    own, weights = sum(parts.values()), parts["Weights"]
    overhead = overhead_gib(weights + other_models["Reward model"], own - weights)
    parts["Overhead"] = overhead + NCCL_GIB * (run.processes > 1)
    parts |= {label: size for label, size in other_models.items() if size}
    peak = sum(parts.values())
    allocated = own + sum(other_models.values())
    return MemoryEstimate(parts, allocated, peak, gpu.capacity_gib, gpu.holds(peak), model.modelled)


def overhead_gib(weights: float, rest: float) -> float:
    return CUDA_CONTEXT_GIB + SLACK_ON_WEIGHTS * weights + SLACK_ON_THE_REST * rest


def _peaks(shape: Architecture, run: RunShape) -> Peaks:
    """Layers that are kept cost what they do without checkpointing."""
    peaks = run.cost.peaks(shape, run)
    if not (run.activation_checkpointing and "selective_recompute" in run.speedups):
        return peaks
    plain = run.cost.peaks(shape, replace(run, activation_checkpointing=False))
    # Not rounded to layers: a shorter batch may fill it.
    share = share_kept(run.computed[0], *run.recompute_limits)
    return Peaks(*(few + share * (many - few) for few, many in zip(peaks, plain, strict=True)))


def _embedding_gradient_bytes(shape: Architecture, run: RunShape, saved: frozenset[str]) -> int:
    """A trained embedding gets a whole new gradient before that is added to the one it has."""
    trained = (
        module.weights for module in shape.outer if module.kind == "embedding" and module.path in saved
    )
    return max(trained, default=0) * (2 if run.dtype == "bfloat16" else FP32)


@lru_cache(maxsize=16)
def _judging_bytes(parameters: int, dtype: Dtype) -> float:
    """A reward model at work, taken for a usual decoder of its size."""
    if not parameters:
        return 0
    run = RunShape("none", False, dtype, LoraOptions(), "", 2, 0, False, False, "sdpa", 0, 0, DECODER_COST)
    return generation_bytes(guess_facts("judge", parameters=parameters).architecture, run, *JUDGED_BATCH)
