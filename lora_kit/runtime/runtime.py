"""What must be settled after the install and before the first import."""

import importlib.metadata
import logging
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from .library import LIBRARY, library_edit
from .process import SCRIPT_VARIABLE


def prepare_runtime(packages: str, several_gpus: bool = False, script: bool = False) -> None:
    """Stop unless the pinned packages are in place, and set what they read as they are imported."""
    importlib.invalidate_caches()
    os.environ[SCRIPT_VARIABLE] = "1" if script else ""
    if library_edit():
        print(f"Using your edits to {LIBRARY}. Delete its folder to undo them.")
    if unmet := find_unmet_pin(packages.split()):
        advice = f"Run: pip install {packages}" if script else "See above. On Kaggle, turn on Internet."
        raise RuntimeError(f"The install failed: {unmet}. {advice}")
    # Colab has loaded an old pyarrow. Two versions can clash, so a copy of this process tries first.
    if _stale_modules() == ["pyarrow"] and "datasets" not in sys.modules and sys.platform == "linux":
        trial = multiprocessing.get_context("fork").Process(target=_swap_pyarrow)
        trial.start()
        trial.join(timeout=60)
        trial.kill()
        if trial.exitcode == 0:
            _swap_pyarrow()
    if stale := _stale_modules():
        raise RuntimeError(f"{stale[0]} was loaded before the install. Restart session, then Run all.")
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_UPDATE_DOWNLOAD_COUNTS="0", DO_NOT_TRACK="true")
    os.environ["USE_HUB_KERNELS"] = "NO"  # They are unpinned code.
    keep_bitsandbytes_off_the_hub()
    # Batches of changing length fragment the GPU's memory. vLLM's allocator refuses this remedy.
    if sys.platform == "linux" and "vllm" not in packages and "PYTORCH_ALLOC_CONF" not in os.environ:
        os.environ.setdefault("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True")
    if not several_gpus and "LOCAL_RANK" not in os.environ:  # TRL refuses several GPUs in one process.
        os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]


def find_unmet_pin(pins: Iterable[str]) -> str:
    """Describes the first package that is not installed at its version. Empty if all are."""
    for name, wanted in (pin.split("==") for pin in pins):
        found = next((package.version for package in importlib.metadata.distributions(name=name)), "missing")
        if found != wanted:
            return f"{name} should be {wanted}, and is {found}"
    return ""


def keep_bitsandbytes_off_the_hub() -> None:
    """As it is imported it fetches a kernel, whatever USE_HUB_KERNELS says. So it is sent where there is none."""
    os.environ.setdefault("LOCAL_KERNELS", f"kernels-community/quantization-bitsandbytes={os.devnull}")
    logging.getLogger("bitsandbytes").setLevel(logging.ERROR)  # It would warn of that, and of each cast.


def _stale_modules() -> list[str]:
    stack = "pyarrow huggingface_hub tokenizers transformers datasets accelerate peft trl"
    modules = {name: name for name in stack.split()} | {"scikit-learn": "sklearn"}
    loaded = {name: getattr(sys.modules.get(module), "__version__", None) for name, module in modules.items()}
    return [name for name, found in loaded.items() if found and found != importlib.metadata.version(name)]


def _swap_pyarrow() -> None:
    """Load and try the new pyarrow. A compiled library is loaded once for each path, so it gets a new one."""
    alias = Path(tempfile.mkdtemp())
    (alias / "pyarrow").symlink_to(str(importlib.metadata.distribution("pyarrow").locate_file("pyarrow")))
    for name in [name for name in sys.modules if name.partition(".")[0] == "pyarrow"]:
        del sys.modules[name]
    sys.path.insert(0, str(alias))
    from pyarrow import compute, csv, dataset, json, parquet, table  # noqa: F401

    parquet.write_table(table({"ids": [[1, 2], [3]], "text": ["a", "b"]}), alias / "trial.parquet")
    again = parquet.read_table(alias / "trial.parquet", use_threads=False)
    assert compute.list_value_length(again["ids"]).to_pylist() == [2, 1]
    assert list(again.to_pandas()["text"]) == ["a", "b"]
