"""Finding and loading the adapter to use, also in a runtime that did not train it."""

import json
from pathlib import Path

from peft import PeftModel
from peft.utils import ModulesToSaveWrapper
from transformers import PreTrainedModel

from ..infer.config import PREDICTOR_CONFIG
from ..io.fingerprints import fingerprint_rows
from ..io.types import Row
from ..tasks.task import Task
from .adapter_zip import unzip_adapter
from .base_names import require_same_base
from .base_settings import BASE_SETTINGS


def rows_trained_on(adapter: Path) -> str | None:
    file = adapter / BASE_SETTINGS
    return json.loads(file.read_bytes()).get("rows") if file.exists() else None


def find_adapter(task: Task, base: PreTrainedModel) -> Path:
    """The saved adapter of this task's rows, from the output folder or an uploaded zip. It must fit `base`."""
    adapter = locate_adapter(task.env.folder, task.train_rows)
    require_same_base(adapter, task.env.model_id)
    task.require_fit(base, adapter)
    if not (adapter / PREDICTOR_CONFIG).exists():  # The rows tell what it lacks.
        task.predictor_config(base).save(adapter)
    return adapter


def locate_adapter(folder: Path, train_rows: list[Row]) -> Path:
    """The output folder's, unless another project has used that since. Else an uploaded one, or an earlier run's."""
    adapter, rows = folder / "adapter", fingerprint_rows(train_rows)
    exists = (adapter / "adapter_config.json").exists()
    if exists and rows_trained_on(adapter) in (rows, None):
        return adapter
    if uploads := [path for path in (Path("results.zip"), Path("adapter.zip")) if path.exists()]:
        print(f"Using the uploaded {(upload := newest(uploads))}.")
        return Path(unzip_adapter(upload))
    if earlier := [path for path in folder.glob("earlier/*/adapter") if rows_trained_on(path) == rows]:
        print(f"Using {(adapter := newest(earlier))}, the latest that was trained on these rows.")
        return adapter
    problem = (
        f"The adapter in {folder} was trained on other rows" if exists else f"There is no adapter in {folder}"
    )
    raise RuntimeError(f"{problem}. Run “Train”, or upload your results.zip or adapter.zip.")


def newest(paths: list[Path]) -> Path:
    return max(paths, key=lambda path: path.stat().st_mtime)


def without_adapter(model: PeftModel | PreTrainedModel | None) -> PreTrainedModel | None:
    """The base model that is in memory, unless training has changed more than the adapter."""
    if not isinstance(model, PeftModel):
        return model
    model.is_unloaded = True  # An earlier predictor must not answer from it.
    lora = model.peft_config["default"]
    plain_start = lora.init_lora_weights in (True, False, "gaussian", "orthogonal")
    if not plain_start or lora.bias != "none":
        return None
    base = model.get_base_model()
    for name, module in list(base.named_modules()):
        if isinstance(module, ModulesToSaveWrapper):  # Such as a head. `unload` would keep the trained copy.
            base.set_submodule(name, module.original_module)
    return model.unload()
