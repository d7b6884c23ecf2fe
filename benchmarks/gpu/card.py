"""The GPU that is there, its memory readings, and making a larger one stand in for a T4.

Nothing here imports torch before it is called, so that a notebook can be the first to.
"""

import sys
from collections.abc import Callable
from functools import wraps
from typing import NotRequired, TypedDict

T4_GIB = 14.56
T4 = {"name": "Tesla T4", "total_memory": int(T4_GIB * 2**30), "major": 7, "minor": 5}
# These choose machine code for the card, and a T4's would not run on another.
TOLD_THE_TRUTH = ("torch", "triton", "bitsandbytes")


class Card(TypedDict):
    name: str
    compute_capability: float  # 0 for the CPU
    planned_as: str | float  # for hardware.gpu: the catalog's name for the card, or else its size
    capacity_gib: NotRequired[float]
    cuda: NotRequired[str]


class Memory(TypedDict):
    allocated_gib: float
    reserved_gib: float
    outside_torch_gib: float


def describe_gpu() -> Card:
    import torch

    from notebook_builder.catalog.gpus import catalog_gpus

    if not torch.cuda.is_available():
        return {"name": "CPU", "compute_capability": 0, "planned_as": "cpu"}
    card = torch.cuda.get_device_properties(0)
    size, words = round(card.total_memory / 2**30, 2), card.name.replace("-", " ").split()
    known = [
        gpu.name for gpu in catalog_gpus() if gpu.colab_type in words and abs(gpu.capacity_gib - size) < 1
    ]
    return {
        "name": card.name,
        "capacity_gib": size,
        "compute_capability": card.major + card.minor / 10,
        "cuda": torch.version.cuda,
        "planned_as": known[0] if known else size,
    }


def read_memory() -> Memory | None:
    """The peaks so far. None until something else has started CUDA."""
    cuda = sys.modules.get("torch.cuda")
    if not (cuda and cuda.is_initialized()):
        return None
    free, total = cuda.mem_get_info()
    return {
        "allocated_gib": cuda.max_memory_allocated() / 2**30,
        "reserved_gib": cuda.max_memory_reserved() / 2**30,
        "outside_torch_gib": (total - free - cuda.memory_reserved()) / 2**30,
    }


def attention_kernels() -> list[str]:
    """Those that torch may choose from."""
    import torch

    names = ("flash", "cudnn", "mem_efficient", "math")
    return [name for name in names if getattr(torch.backends.cuda, f"{name}_sdp_enabled")()]


def limit_card(as_t4: bool, cap_gib: float | None = None) -> None:
    """For the rest of this process. Without a GPU it does nothing."""
    import torch

    if not ((as_t4 or cap_gib) and torch.cuda.is_available()):
        return
    cap = min(filter(None, [cap_gib, as_t4 and T4_GIB])) * 2**30
    torch.cuda.set_per_process_memory_fraction(min(1.0, cap / torch.cuda.mem_get_info()[1]))
    if not as_t4:
        return
    torch.backends.cuda.enable_flash_sdp(False)
    torch.backends.cuda.enable_cudnn_sdp(False)
    properties, total = _T4Properties(torch.cuda.get_device_properties(0)), int(T4_GIB * 2**30)
    answers: dict[str, Callable[..., object]] = {
        "get_device_properties": lambda device=None: properties,
        "get_device_name": lambda device=None: T4["name"],
        "get_device_capability": lambda device=None: (T4["major"], T4["minor"]),
        "is_bf16_supported": lambda including_emulation=True: including_emulation,
        "mem_get_info": lambda device=None: (total - torch.cuda.memory_reserved(), total),
    }
    for name, answer in answers.items():
        setattr(torch.cuda, name, _by_caller(getattr(torch.cuda, name), answer))


class _T4Properties:
    def __init__(self, real: object) -> None:
        self.real = real

    def __getattr__(self, name: str) -> object:
        return T4[name] if name in T4 else getattr(self.real, name)


def _by_caller(real: Callable[..., object], pretended: Callable[..., object]) -> Callable[..., object]:
    @wraps(real)
    def answer(*arguments: object, **options: object) -> object:
        caller = sys._getframe(1).f_globals.get("__name__", "")
        truthful = caller == __name__ or caller.partition(".")[0] in TOLD_THE_TRUTH
        return (real if truthful else pretended)(*arguments, **options)

    return answer
