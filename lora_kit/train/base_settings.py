"""How the base model was loaded for training. An adapter fits those weights, and not quite the stored ones."""

import json
from pathlib import Path

import torch
from peft import PeftModel
from transformers import BitsAndBytesConfig

from .files import write_json

BASE_SETTINGS = "training_config.json"  # In the adapter's folder.


def save_base_settings(adapter: Path, model: PeftModel, rows: str = "") -> None:
    """`rows` is the fingerprint of the training rows, by which find_adapter tells projects apart."""
    quantization = getattr(model.config, "quantization_config", None)
    given = (
        quantization.to_diff_dict() if quantization and isinstance(quantization, BitsAndBytesConfig) else {}
    )
    settings = {
        "dtype": str(model.config.dtype).removeprefix("torch."),
        "quantization": {name: value for name, value in given.items() if not name.startswith("_")},
        "rows": rows,
    }
    write_json(adapter / BASE_SETTINGS, settings)


def read_base_settings(adapter: Path) -> tuple[torch.dtype, dict[str, object]]:
    """The weights' type, and the arguments of BitsAndBytesConfig: none, where they were not quantized."""
    if not (adapter / BASE_SETTINGS).exists():
        return torch.float32, {}
    settings = json.loads((adapter / BASE_SETTINGS).read_bytes())
    return getattr(torch, settings["dtype"]), settings["quantization"]


def quantization_argument(adapter: Path) -> str:
    """To end the model card's call of from_pretrained. The GPU at home chooses the types."""
    settings = read_base_settings(adapter)[1]
    types = ("bnb_4bit_compute_dtype", "bnb_4bit_quant_storage")
    arguments = ", ".join(f"{name}={value!r}" for name, value in settings.items() if name not in types)
    return f", quantization_config=BitsAndBytesConfig({arguments})" if settings else ""
