"""The released `helpers.runtime`. It must import none of the libraries that an install replaces."""

from ..helpers.platform.runtime import prepare_runtime

__all__ = ["UPGRADED", "prepare_runtime"]

UPGRADED = (
    "pyarrow",
    "huggingface_hub",
    "tokenizers",
    "transformers",
    "datasets",
    "accelerate",
    "peft",
    "trl",
)
