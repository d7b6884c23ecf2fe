"""How the base model was loaded for training. An adapter fits those weights, and not quite the stored ones."""

import json
from pathlib import Path

import torch
from peft import PeftModel
from transformers import BitsAndBytesConfig, PreTrainedModel

from .files import write_json

BASE_SETTINGS = "training_config.json"  # In the adapter's folder.


def quantization_of(model: PreTrainedModel) -> dict[str, object]:
    """The arguments of its BitsAndBytesConfig, if it has one."""
    quantization = getattr(model.config, "quantization_config", None)
    given = quantization.to_diff_dict() if isinstance(quantization, BitsAndBytesConfig) else {}
    return {name: value for name, value in given.items() if not name.startswith("_")}


def save_base_settings(adapter: Path, model: PeftModel, rows: str = "", held_out: str = "") -> None:
    """`rows` and `held_out` are fingerprints: of the training rows, and of any held-out ones that were learned."""
    settings = {
        "dtype": str(model.config.dtype).removeprefix("torch."),
        "quantization": quantization_of(model),
        "rows": rows,
        "held_out": held_out,
    }
    write_json(adapter / BASE_SETTINGS, settings)


def read_base_settings(adapter: Path) -> tuple[torch.dtype, dict[str, object]]:
    """The weights' type, and the arguments of BitsAndBytesConfig: none, where they were not quantized."""
    if not (adapter / BASE_SETTINGS).exists():
        return torch.float32, {}
    settings = json.loads((adapter / BASE_SETTINGS).read_bytes())
    return getattr(torch, settings["dtype"]), settings["quantization"]
