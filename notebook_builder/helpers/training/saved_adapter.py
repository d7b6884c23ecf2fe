"""Finding the adapter to use, also in a runtime that did not train it."""

import shutil
import tempfile
from pathlib import Path

from peft import PeftModel
from transformers import PreTrainedModel


def find_adapter(folder: Path) -> Path:
    """The one in the output folder, or else an adapter.zip that was uploaded beside the notebook."""
    if (folder / "adapter" / "adapter_config.json").exists():
        return folder / "adapter"
    if not Path("adapter.zip").exists():
        raise RuntimeError(f"There is no adapter in {folder}. Run “Train”, or upload your adapter.zip.")
    print("Using the uploaded adapter.zip.")
    shutil.unpack_archive("adapter.zip", unpacked := Path(tempfile.mkdtemp()))
    return unpacked


def without_adapter(model: PeftModel | PreTrainedModel | None) -> PreTrainedModel | None:
    """The base model that is in memory, unless training has changed more than the adapter."""
    if not isinstance(model, PeftModel):
        return model
    lora = model.peft_config["default"]
    plain_start = lora.init_lora_weights in (True, False, "gaussian", "orthogonal")
    return model.unload() if plain_start and lora.bias == "none" and not lora.modules_to_save else None
