"""Finding and loading the adapter to use, also in a runtime that did not train it."""

import json
import shutil
import tempfile
from pathlib import Path

from peft import PeftModel
from transformers import GenerationConfig, PreTrainedModel

from ..io.fingerprints import fingerprint_rows
from ..io.types import Row
from .base_settings import BASE_SETTINGS
from .files import write_json


def save_rows_fingerprint(adapter: Path, train_rows: list[Row]) -> None:
    """Note which rows the adapter was trained on, so that find_adapter can tell it from another project's."""
    settings = json.loads((adapter / BASE_SETTINGS).read_bytes())
    write_json(adapter / BASE_SETTINGS, settings | {"rows": fingerprint_rows(train_rows)})


def rows_trained_on(adapter: Path) -> str | None:
    file = adapter / BASE_SETTINGS
    return json.loads(file.read_bytes()).get("rows") if file.exists() else None


def find_adapter(folder: Path, train_rows: list[Row]) -> Path:
    """The output folder's, unless another project has used that since. Else an uploaded one, or an earlier run's."""
    adapter, rows = folder / "adapter", fingerprint_rows(train_rows)
    exists = (adapter / "adapter_config.json").exists()
    if exists and rows_trained_on(adapter) in (rows, None):
        return adapter
    if uploads := [path for path in (Path("results.zip"), Path("adapter.zip")) if path.exists()]:
        print(f"Using the uploaded {(upload := newest(uploads))}.")
        shutil.unpack_archive(upload, unpacked := Path(tempfile.mkdtemp()))
        return unpacked / "adapter" if (unpacked / "adapter").is_dir() else unpacked
    if earlier := [path for path in folder.glob("earlier/*/adapter") if rows_trained_on(path) == rows]:
        print(f"Using {(adapter := newest(earlier))}, the latest that was trained on these rows.")
        return adapter
    problem = (
        f"The adapter in {folder} was trained on other rows" if exists else f"There is no adapter in {folder}"
    )
    raise RuntimeError(f"{problem}. Run “Train”, or upload your results.zip or adapter.zip.")


def newest(paths: list[Path]) -> Path:
    return max(paths, key=lambda path: path.stat().st_mtime)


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
