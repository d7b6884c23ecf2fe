"""How much GPU memory a run needs at its worst moment. benchmarks/trace_memory.py checks it."""

from dataclasses import dataclass

from ..catalog.gpus import Gpu
from ..catalog.model_facts import GIB, ModelFacts
from .activations import layer_cost
from .parameters import select_trainable
from .run_shape import RunShape

__all__ = ["MemoryEstimate", "RunShape", "estimate_memory"]


@dataclass(frozen=True)
class MemoryEstimate:
    parts: dict[str, float]  # GiB by label, in the order of a stacked bar; they add up to peak_gib
    allocated_gib: float  # the peak of live tensors
    peak_gib: float  # with the CUDA context and the allocator's slack
    capacity_gib: float
    fits: bool
    modelled: bool  # False: a cautious figure for an architecture whose layers are not known


def estimate_memory(model: ModelFacts, gpu: Gpu, run: RunShape) -> MemoryEstimate:
    shape, item, tokens = model.architecture, run.item_bytes, run.batch_size * run.length
    trainable = select_trainable(shape, run.lora).total
    packed = {"4bit": 0.516 if run.double_quant else 0.5625, "8bit": 1, "none": item}[run.quantization]
    layer = shape.layers[-1]
    cost = layer_cost(
        layer, {m: run.lora.r for m in layer.modules if m.kind == "linear"}, shape.hidden_size, run
    )
    alive = 1 if run.activation_checkpointing else len(shape.layers)
    square = (8 * layer.heads if run.attention == "eager" else item) * tokens * run.length
    sizes = {
        "Weights": (model.total_parameters - shape.linear_weights) * item + shape.linear_weights * packed,
        "Adapter": trainable * run.adapter_bytes,
        "Gradients": trainable * run.adapter_bytes,
        "Optimizer": trainable * (2 if "8bit" in run.optim else 2 * run.adapter_bytes),
        "Activations": tokens * (alive * cost.kept_per_token + len(shape.layers) * shape.hidden_size * item),
        "Attention": alive * square,
        "Loss": min(tokens, 4096) * 32768 * item,
        "Evaluation and generation": 0,
    }
    parts = {label: size / GIB for label, size in sizes.items()}
    allocated = sum(parts.values())
    parts["Overhead"] = 0.5 + 0.08 * allocated
    peak = sum(parts.values())
    return MemoryEstimate(
        parts, allocated, peak, gpu.capacity_gib, gpu.is_cpu or peak <= gpu.capacity_gib, model.modelled
    )
