"""LoRA layers for generating. Merging would round the adapter away in 4 bits, and blur it in 16."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from unittest.mock import patch

import torch
from peft.tuners.lora import LoraLayer
from transformers import PreTrainedModel


@contextmanager
def adapters_in_place(model: PreTrainedModel) -> Iterator[None]:
    """Each plain LoRA layer takes two products, of weights that were cast once, and copies nothing."""
    device = model.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None
    with ExitStack() as undo:
        for layer in filter(is_plain_lora, model.modules()):
            [name] = layer.active_adapters
            down, up = (each[name].weight.T.to(dtype) for each in (layer.lora_A, layer.lora_B))
            forward = partial(adapt, layer.base_layer, down, up, layer.scaling[name])
            undo.enter_context(patch.object(layer, "forward", forward))
        yield


def is_plain_lora(layer: torch.nn.Module) -> bool:
    if not (isinstance(layer, LoraLayer) and isinstance(layer.base_layer, torch.nn.Linear)):
        return False
    name, *others = layer.active_adapters
    if others or name not in layer.lora_A or layer.disable_adapters or layer.merged or layer.lora_variant:
        return False
    up, drops = layer.lora_B[name], layer.training and isinstance(layer.lora_dropout[name], torch.nn.Dropout)
    return up.bias is None and not up.weight.is_meta and not drops  # An offloaded weight is on "meta".


def adapt(
    base: torch.nn.Module, down: torch.Tensor, up: torch.Tensor, scale: float, inputs: torch.Tensor
) -> torch.Tensor:
    outputs = base(inputs).contiguous()
    narrow = inputs.flatten(end_dim=-2).to(down.dtype) @ down
    outputs.view(len(narrow), -1).addmm_(narrow.to(outputs.dtype), up.to(outputs.dtype), alpha=scale)
    return outputs
