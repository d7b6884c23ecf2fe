"""Norms and adapters that pass over their values fewer times."""

from collections.abc import Callable
from functools import partial

import torch
from peft.tuners.lora import LoraLayer
from transformers import PreTrainedModel

from .checking import Changes

Forward = Callable[[torch.Tensor], torch.Tensor]


def fused_norm(base: PreTrainedModel) -> Changes:
    """A speed-up: one kernel for each frozen norm, in place of eight."""
    for name, norm in base.named_modules():
        trained = "modules_to_save" in name or "original_module" in name
        if type(norm).__name__.endswith("RMSNorm") and list(norm.parameters()) and not trained:
            offset = (norm(torch.ones_like(norm.weight)) - norm.weight).median().round()  # Gemma adds 1.
            yield norm, partial(_normalise, norm.weight + offset)


def _normalise(
    scale: torch.Tensor, norm: torch.nn.Module, plain: Forward, inputs: torch.Tensor
) -> torch.Tensor:
    if inputs.dtype != scale.dtype:
        return plain(inputs)
    with torch.autocast(inputs.device.type, enabled=False):  # It would compute a copy in float32.
        return torch.rms_norm(inputs, scale.shape, scale, getattr(norm, "eps", None) or norm.variance_epsilon)


def lean_adapter(base: PreTrainedModel) -> Changes:
    """A speed-up: apply alpha / r to the rank-r activation, before lora_B, and copy nothing."""
    for layer in base.modules():
        if isinstance(layer, LoraLayer) and isinstance(layer.base_layer, torch.nn.Linear):
            yield layer, _adapt


def _adapt(layer: LoraLayer, plain: Forward, inputs: torch.Tensor) -> torch.Tensor:
    name = layer.active_adapters[0]
    usual = name in layer.lora_A and not (layer.disable_adapters or layer.merged or layer.lora_variant)
    if not (usual and (torch.is_autocast_enabled(inputs.device.type) or inputs.dtype == torch.float32)):
        return plain(inputs)
    # The adapter goes first: recomputing a layer can then stop before its last large product.
    narrow = layer.lora_A[name](layer.lora_dropout[name](inputs)) * layer.scaling[name]
    return layer.lora_B[name](narrow) + layer.base_layer(inputs)
