"""Adapting to the GPU that the notebook finds: precision and attention."""

import torch
from transformers.integrations import sdpa_attention

OUT_OF_MEMORY = "OutOfMemory|out of memory|ALLOC_FAILED"  # As torch, Triton and cuBLAS put it.


def adapt_attention() -> None:
    """On a GPU as old as the T4, grouped queries would take quadratic memory."""
    if torch.cuda.is_available() and torch.cuda.get_device_capability()[0] < 8:
        sdpa_attention.use_gqa_in_sdpa = lambda *_, **__: False


def find_device(platform: str | None) -> str:
    """Returns "cuda" or "cpu". On a hosted `platform`, having no GPU is an error."""
    if torch.cuda.is_available():
        gpu = torch.cuda.get_device_properties(0)
        print(f"{gpu.name}, {gpu.total_memory / 2**30:.1f} GiB")
        adapt_attention()
        return "cuda"
    if platform:
        menu = "Runtime > Change runtime type" if platform == "colab" else "Settings > Accelerator"
        raise RuntimeError(f"There is no GPU. Choose a T4 under {menu}, then Run all.")
    print("No GPU was found. Carrying on on the CPU, which is slow for all but the smallest models.")
    return "cpu"


def choose_precision(wanted: str, overflows_in_float16: bool = False) -> torch.dtype:
    """The type to compute in. With auto: bfloat16 where the GPU has it, else float16; float32 on a CPU."""
    if not torch.cuda.is_available():
        return torch.float32 if wanted == "auto" else getattr(torch, wanted)
    if wanted not in ("auto", "bfloat16"):
        return getattr(torch, wanted)
    if torch.cuda.get_device_capability()[0] >= 8:  # Older GPUs only emulate bfloat16, slowly.
        return torch.bfloat16
    return torch.float32 if overflows_in_float16 else torch.float16


def choose_attention(wanted: str) -> str | None:
    """`wanted`, or None for the default where this GPU cannot run it."""
    if wanted == "flash_attention_2" and not (
        torch.cuda.is_available() and torch.cuda.get_device_capability()[0] >= 8
    ):
        print("FlashAttention needs an L4 or newer, so sdpa is used.")
        return None
    return wanted
