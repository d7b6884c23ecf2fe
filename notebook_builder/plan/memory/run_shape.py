"""The settings that decide a run's memory and time, with every `auto` resolved."""

from dataclasses import dataclass
from typing import Literal

from ...recipe import LoraOptions

Dtype = Literal["float16", "bfloat16", "float32"]


@dataclass(frozen=True)
class RunShape:
    quantization: Literal["4bit", "8bit", "none"]
    double_quant: bool
    dtype: Dtype
    lora: LoraOptions
    optim: str
    batch_size: int
    length: int  # of the longest sequence in a batch
    activation_checkpointing: bool
    packing: bool
    attention: Literal["sdpa", "eager", "flash_attention_2"]
    generation_batch: int
    generation_length: int  # prompt and answer together
    method: str = "sft"  # For dpo and reward, each of `batch_size` rows is two sequences of up to `length`.
    rollouts: int = 0  # grpo and rloo: answers that one process generates at once, `length` with their prompt
    reference: bool = False  # Whether each batch also passes through the model as it started.
    reward_model_parameters: int = 0  # held on each GPU, in `dtype`
    vllm_share: float = 0  # of the GPU's memory
    processes: int = 1
    sharded: bool = False  # by FSDP; otherwise each process has a whole copy
    sgd_momentum: bool = False
    adapter_bytes: int = 4  # of a trained weight: fp32 here, where other tools take bf16
    answer_length: int = 0  # grpo, rloo and T5: how much of `length` is the answer; 0 where it is not known

    @property
    def sequences(self) -> int:
        """In one batch."""
        return self.batch_size * (2 if self.method in ("dpo", "reward") else 1)

    @property
    def item_bytes(self) -> int:
        """Of an activation, or of a weight that is not quantized."""
        return 4 if self.dtype == "float32" else 2
