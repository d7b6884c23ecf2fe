"""The settings that decide a run's memory and time, with every `auto` resolved."""

from dataclasses import dataclass
from typing import Literal

from ..recipe import LoraOptions


@dataclass(frozen=True)
class RunShape:
    quantization: Literal["4bit", "8bit", "none"]
    double_quant: bool
    dtype: Literal["float16", "bfloat16", "float32"]
    lora: LoraOptions
    optim: str
    batch_size: int
    length: int  # of the longest sequence in a batch
    activation_checkpointing: bool
    packing: bool
    attention: Literal["sdpa", "eager", "flash_attention_2"]
    generation_batch: int
    generation_length: int  # prompt and answer together

    @property
    def item_bytes(self) -> int:
        """Of an activation, or of a weight that is not quantized."""
        return 4 if self.dtype == "float32" else 2

    @property
    def adapter_bytes(self) -> int:
        """PEFT keeps adapters in fp32; TRL casts those of a quantized model to bf16."""
        return 2 if self.dtype == "bfloat16" and self.quantization != "none" else 4
