"""Finding and loading the adapter to use, also in a runtime that did not train it."""

import shutil
import tempfile
from pathlib import Path

from peft import PeftConfig, PeftModel
from transformers import GenerationConfig, PreTrainedModel


def find_adapter(folder: Path) -> Path:
    """The one in the output folder, or else that of a zip file that was uploaded beside the notebook."""
    if (folder / "adapter" / "adapter_config.json").exists():
        return folder / "adapter"
    uploads = [path for path in (Path("results.zip"), Path("adapter.zip")) if path.exists()]
    if not uploads:
        raise RuntimeError(
            f"There is no adapter in {folder}. Run “Train”, or upload your results.zip or adapter.zip."
        )
    upload = max(uploads, key=lambda path: path.stat().st_mtime)
    print(f"Using the uploaded {upload}.")
    shutil.unpack_archive(upload, unpacked := Path(tempfile.mkdtemp()))
    return unpacked / "adapter" if (unpacked / "adapter").is_dir() else unpacked


def is_same_model(trained_on: str, model_id: str) -> bool:
    """A folder that has moved, or holds a download, is known by its name."""
    if Path(trained_on).is_dir():
        return Path(trained_on).resolve() == Path(model_id).resolve()
    if Path(model_id).is_dir():
        return Path(trained_on).name == Path(model_id).resolve().name
    return trained_on.lower() == model_id.lower()


def require_same_base(adapter: Path, model_id: str) -> None:
    """PEFT would load an adapter onto any model whose layers have its sizes."""
    trained_on = PeftConfig.from_pretrained(str(adapter)).base_model_name_or_path
    if trained_on and not is_same_model(trained_on, model_id):
        raise RuntimeError(
            f"The adapter in {adapter} was trained on {trained_on}, not on {model_id}. "
            "Set MODEL to that one, or run “Train”."
        )


def ready_to_answer(model: PeftModel, adapter: Path) -> None:
    """Give a model that was just loaded from `adapter` its saved decoding, and mark it for require_saved."""
    if (adapter / "generation_config.json").exists():
        model.get_base_model().generation_config = GenerationConfig.from_pretrained(adapter)
    model.loaded_from = adapter


def require_saved(model: PeftModel | PreTrainedModel | None) -> PeftModel:
    """The model, unless a cell above has since put an untrained or half-trained one in its place."""
    if not (isinstance(model, PeftModel) and "loaded_from" in vars(model)):
        raise RuntimeError("Run the cell under “Use it” again: the saved adapter is no longer loaded.")
    return model


def without_adapter(model: PeftModel | PreTrainedModel | None) -> PreTrainedModel | None:
    """The base model that is in memory, unless training has changed more than the adapter."""
    if not isinstance(model, PeftModel):
        return model
    lora = model.peft_config["default"]
    plain_start = lora.init_lora_weights in (True, False, "gaussian", "orthogonal")
    return model.unload() if plain_start and lora.bias == "none" and not lora.modules_to_save else None
