"""Products in float16 inside a model that runs in float32."""

import copy
from collections.abc import Callable

import torch
from bitsandbytes.functional import dequantize_4bit
from bitsandbytes.nn import Linear4bit
from transformers import PreTrainedModel

from .checking import Changes

LARGEST_INPUT = (
    32  # Sums of products then stay far below float16's 65,504, and small inputs keep their digits.
)
MIN_TOKENS = 32  # Below this, a product's time goes on reading the weight.


def float16_matmuls(base: PreTrainedModel) -> Changes:
    """A speed-up for models that overflow in float16.

    Only the frozen layers' products are in float16. The values between them, which overflow, stay in float32.
    """
    for name, layer in base.get_decoder().layers.named_modules():
        if (
            type(layer) in (torch.nn.Linear, Linear4bit)
            and "lora_" not in name
            and not layer.weight.requires_grad
        ):
            yield layer, _multiply


def _multiply(
    layer: torch.nn.Linear, plain: Callable[[torch.Tensor], torch.Tensor], inputs: torch.Tensor
) -> torch.Tensor:
    few = inputs.numel() < MIN_TOKENS * layer.in_features
    if few or inputs.dtype != torch.float32 or torch.is_autocast_enabled(inputs.device.type):
        return plain(inputs)
    result = HalfProduct.apply(inputs, layer)
    return result if layer.bias is None else result + layer.bias


class HalfProduct(torch.autograd.Function):
    """Each token's values, and its gradient, are scaled to fit float16. So the loss needs no scaling."""

    @staticmethod
    def forward(context: "HalfProduct", inputs: torch.Tensor, layer: torch.nn.Linear) -> torch.Tensor:
        context.layer = layer
        return _scaled_product(inputs, _half_weight(layer).T)

    @staticmethod
    def backward(context: "HalfProduct", gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return _scaled_product(gradient, _half_weight(context.layer)), None


def _scaled_product(values: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    scale = values.norm(torch.inf, dim=-1, keepdim=True).clamp(min=1e-30) / LARGEST_INPUT
    return ((values / scale).half() @ weight) * scale


def _half_weight(layer: torch.nn.Linear) -> torch.Tensor:
    if not isinstance(layer, Linear4bit):
        return layer.weight.half()
    state = copy.copy(layer.weight.quant_state)
    state.dtype = torch.float16
    return dequantize_4bit(layer.weight.data, state)
