"""Rounding a stored weight as quantization did in training, since the adapter learned to suit that rounding."""

from pathlib import Path

import torch
from bitsandbytes import functional
from transformers import BitsAndBytesConfig, PreTrainedModel
from transformers.pytorch_utils import Conv1D
from transformers.quantizers.base import HfQuantizer
from transformers.quantizers.quantizers_utils import should_convert_module

from ..train.base_settings import read_base_settings


class Requantizer:
    def __init__(self, empty_model: PreTrainedModel, adapter_dir: Path) -> None:
        self.dtype, settings = read_base_settings(adapter_dir)
        self.layers: dict[str, torch.nn.Module] = {}  # By the name of each weight that was quantized.
        if not settings:
            return
        self.config = BitsAndBytesConfig(**settings)
        skipped = HfQuantizer.get_modules_to_not_convert(
            empty_model, self.config.llm_int8_skip_modules, empty_model._keep_in_fp32_modules
        )
        for name, layer in empty_model.named_modules():
            if type(layer) in (torch.nn.Linear, Conv1D) and should_convert_module(name, skipped):
                self.layers[f"{name}.weight"] = layer

    def as_trained(self, name: str, weight: torch.Tensor) -> torch.Tensor:
        """The values that the model computed with: quantized, and dequantized again."""
        if name not in self.layers:
            return weight
        if isinstance(self.layers[name], Conv1D):  # It stores the transpose.
            return self.round(weight.T).T
        return self.round(weight)

    def round(self, weight: torch.Tensor) -> torch.Tensor:
        device = "cuda" if torch.cuda.is_available() else "cpu"  # As in training: their kernels round apart.
        weight = weight.to(device, self.dtype).contiguous()
        if self.config.load_in_8bit:
            values, scales, _ = functional.int8_vectorwise_quant(weight.half())
            return functional.int8_vectorwise_dequant(values, scales).cpu()
        packed, state = functional.quantize_4bit(
            weight,
            quant_type=self.config.bnb_4bit_quant_type,
            compress_statistics=self.config.bnb_4bit_use_double_quant,
        )
        return functional.dequantize_4bit(packed, state).cpu()
