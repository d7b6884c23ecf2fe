"""Adapting to the GPU that the notebook finds: precision and attention."""

import re

import torch
from transformers.integrations import sdpa_attention


def find_device(platform: str | None) -> str:
    if torch.cuda.is_available():
        gpu = torch.cuda.get_device_properties(0)
        print(f"{gpu.name}, {gpu.total_memory / 2**30:.1f} GiB")
        if not _is_ampere_or_newer():
            # Older GPUs have only a quadratic-memory kernel for grouped queries: repeat the keys instead.
            sdpa_attention.use_gqa_in_sdpa = lambda *_, **__: False
        return "cuda"
    if platform == "colab":
        raise RuntimeError("There is no GPU. Choose Runtime > Change runtime type > T4 GPU, then Run all.")
    if platform == "kaggle":
        raise RuntimeError("There is no GPU. Choose Settings > Accelerator > GPU T4 x2, then Run All.")
    print("No GPU was found. Carrying on on the CPU, which is slow for all but the smallest models.")
    return "cpu"


def _is_ampere_or_newer() -> bool:
    # torch.cuda.is_bf16_supported() will not do: it counts a T4's slow emulation.
    return torch.cuda.is_available() and torch.cuda.get_device_capability()[0] >= 8


def choose_precision(wanted: str, overflows_in_float16: bool = False) -> torch.dtype:
    if wanted == "bfloat16" and torch.cuda.is_available() and not _is_ampere_or_newer():
        print("This GPU has no bfloat16, so the precision is chosen for it.")
        wanted = "auto"
    if wanted == "auto":
        fits_float16 = torch.cuda.is_available() and not overflows_in_float16
        wanted = "bfloat16" if _is_ampere_or_newer() else "float16" if fits_float16 else "float32"
    return getattr(torch, wanted)


def ran_out_of_memory(error: RuntimeError) -> bool:
    """cuBLAS and Triton have their own words for it."""
    return isinstance(error, torch.OutOfMemoryError) or bool(
        re.search("out of memory|ALLOC_FAILED", str(error))
    )


def choose_attention(wanted: str) -> str | None:
    if wanted == "flash_attention_2" and not _is_ampere_or_newer():
        print("FlashAttention needs an L4 or newer, so sdpa is used.")
        return None
    return wanted
