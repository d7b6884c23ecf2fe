"""The tensors that one decoder layer keeps for the backward pass, and those that it needs for a moment."""

from dataclasses import dataclass

from ..catalog.architecture import Layer, Module
from .run_shape import RunShape


@dataclass(frozen=True)
class LayerCost:
    """Bytes. `kept` lives from a layer's forward pass to its backward pass; `working` only during them."""

    kept_per_token: float
    kept_fixed: float
    attention_per_token: float  # the part of what is kept that belongs to attention
    mlp_per_token: float  # the part that is freed before the backward pass reaches attention
    pinned_per_token: float  # kept even with checkpointing
    working_per_token: float
    working_fixed: float


def layer_cost(layer: Layer, ranks: dict[Module, int], hidden: int, run: RunShape) -> LayerCost:
    item = run.item_bytes
    norms = sum(4 * m.inputs * m.outputs for m in layer.modules if m.kind == "norm")
    query = layer.heads * layer.head_dim
    attention = 4 * query * item if layer.mixer == "attention" else 60 * query
    mlp = 3 * layer.mlp_width * item
    mlp += layer.active_experts * (4 * layer.expert_width + 2 * hidden) * item
    inputs = [m.inputs for m in ranks if m.kind == "linear"]
    if run.quantization != "none" and not run.lora.lora_dropout:
        inputs = list({m.reads: m.inputs for m in ranks if m.kind == "linear"}.values())
    adapters = sum(inputs) * (item + bool(run.lora.lora_dropout))
    largest = max(m.weights for m in layer.modules if m.kind == "linear")
    return LayerCost(
        kept_per_token=norms + attention + mlp + adapters,
        kept_fixed=sum(m.weights * item for m in ranks if m.kind == "experts" or run.lora.use_dora),
        attention_per_token=attention,
        mlp_per_token=mlp,
        pinned_per_token=0,
        working_per_token=3 * layer.mlp_width * item,
        working_fixed=largest * item,
    )
