"""The settings that decide a run's memory and time, with every `auto` resolved."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ...catalog.architecture import Architecture
from ...catalog.gpus import Gpu
from ...catalog.model_facts import ModelFacts
from ...recipe import LoraOptions

Dtype = Literal["float16", "bfloat16", "float32"]


def native_dtype(model: ModelFacts, gpu: Gpu) -> Dtype:
    """What lora_kit.runtime.hardware.choose_precision will pick on this GPU."""
    return "bfloat16" if gpu.bf16 else "float32" if gpu.is_cpu or model.fp16_overflow else "float16"


class Peaks(NamedTuple):
    """Bytes, for one batch."""

    kept: float  # when the forward pass ends
    layers: float  # at the worst moment inside a layer
    attention: float
    loss: float  # what the loss adds to `kept`


class ImageLoad(NamedTuple):
    """What images make of the rows' tokens."""

    share: float  # of the longest row
    largest: int  # of one image
    tile: int = 0  # of one square, where the tower takes an image in squares


@dataclass(frozen=True, eq=False)
class TaskCost:
    """What the memory and time estimates need to know of a task."""

    peaks: Callable[[Architecture, "RunShape"], Peaks]
    sample_bytes: Callable[[Architecture, "RunShape"], float]  # to answer held-out rows
    as_loaded: Callable[[Architecture], Architecture] = lambda shape: shape  # by the task's loader
    predicts_tokens: bool = True  # False for a head of scores, which costs next to nothing
    sequences_per_row: int = 1
    passes_without_gradients: int = 0  # besides the reference's
    loads_towers: bool = False  # even of a model that other loaders take the text part of
    # A tower's or an encoder's arithmetic for each token, given the epochs.
    media_operations: Callable[[Architecture, "RunShape", float], float] | None = None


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
    cost: TaskCost
    rollouts: int = 0  # answers that one process generates at once, `length` with their prompt
    reference: bool = False  # Whether each batch also passes through the model as it started.
    reward_model_parameters: int = 0  # held on each GPU, in `dtype`
    vllm_share: float = 0  # of the GPU's memory
    processes: int = 1
    sharded: bool = False  # by FSDP; otherwise each process has a whole copy
    sgd_momentum: bool = False
    adapter_bytes: int = 4  # of a trained weight: fp32 here, where other tools take bf16
    answer_length: int = 0  # how much of `length` is the answer; 0 where it is not known
    speedups: frozenset[str] = frozenset()  # Of `training.speedups`, those in use.
    tree_tokens: int = 0  # of the worst batch, where it is laid out as a tree
    recompute_limits: tuple[int, int] = (0, 0)  # for selective_recompute; see share_kept
    images: ImageLoad | None = None

    @property
    def sequences(self) -> int:
        """In one batch."""
        return self.batch_size * self.cost.sequences_per_row

    @property
    def computed(self) -> tuple[int, int]:
        """The tokens that the layers compute for one batch, and how many each can attend to."""
        if self.tree_tokens:
            return self.tree_tokens, self.tree_tokens
        return self.sequences * self.length, self.length

    @property
    def item_bytes(self) -> int:
        """Of an activation, or of a weight that is not quantized."""
        return 4 if self.dtype == "float32" else 2
