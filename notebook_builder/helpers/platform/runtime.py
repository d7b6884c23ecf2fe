"""What must be settled after the install and before the first import."""

import importlib
import os
import signal
import sys
import tempfile
import warnings
from importlib import metadata
from pathlib import Path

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


def prepare_runtime(packages: str, several_gpus: bool = False, script: bool = False) -> None:
    importlib.invalidate_caches()
    for pin in packages.split():
        name, _, wanted = pin.partition("==")
        if (found := _installed_version(name)) != wanted:
            cause = f"{name} should be {wanted}, and is {found or 'missing'}."
            if script:
                raise RuntimeError(f"{cause} First run: pip install {packages.strip()}")
            raise RuntimeError(
                f"The install failed: {cause} Read the message above. On Kaggle, turn on Internet in the "
                "notebook's settings."
            )
    # Colab loads its own old pyarrow, through pandas, before the first cell runs.
    if _stale_modules() == ["pyarrow"] and "datasets" not in sys.modules and _pyarrow_swap_works():
        _swap_pyarrow()
    if stale := _stale_modules():
        raise RuntimeError(
            f"{stale[0]} {sys.modules[stale[0]].__version__} was loaded before the install replaced it. Choose "
            "Runtime > Restart session and run all (in Jupyter, restart the kernel). This is needed only once."
        )
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_UPDATE_DOWNLOAD_COUNTS="0", DO_NOT_TRACK="true")
    # One process trains on one GPU; TRL refuses to start when it sees several.
    if not several_gpus and "LOCAL_RANK" not in os.environ:
        os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]


def _installed_version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def _stale_modules() -> list[str]:
    loaded = {name: getattr(sys.modules.get(name), "__version__", None) for name in UPGRADED}
    return [name for name, version in loaded.items() if version and version != _installed_version(name)]


def _swap_pyarrow() -> None:
    """Load the new pyarrow beside the old one. A library is loaded once for each path, so it gets a new path."""
    alias = Path(tempfile.mkdtemp())
    (alias / "pyarrow").symlink_to(str(metadata.distribution("pyarrow").locate_file("pyarrow")))
    for name in [name for name in sys.modules if name.partition(".")[0] == "pyarrow"]:
        del sys.modules[name]
    sys.path.insert(0, str(alias))
    try:
        for part in ("compute", "dataset", "parquet", "json", "csv"):
            importlib.import_module(f"pyarrow.{part}")
    finally:
        sys.path.remove(str(alias))


def _pyarrow_swap_works() -> bool:
    """Try it in a copy of this process, since two versions of a compiled library can clash."""
    if sys.platform != "linux":
        return False
    with warnings.catch_warnings(action="ignore"):
        child = os.fork()
    if child:
        return os.waitpid(child, 0)[1] == 0
    status = 1
    try:
        signal.alarm(60)
        _swap_pyarrow()
        import pyarrow.parquet

        table, file = pyarrow.table({"ids": [[1, 2], [3]], "text": ["a", "b"]}), pyarrow.BufferOutputStream()
        pyarrow.parquet.write_table(table, file)
        again = pyarrow.parquet.read_table(pyarrow.BufferReader(file.getvalue()), use_threads=False)
        lengths = pyarrow.compute.list_value_length(again["ids"]).to_pylist()
        status = int(
            lengths != [2, 1] or list(again.to_pandas()["text"]) != ["a", "b"] or bool(_stale_modules())
        )
    finally:
        os._exit(status)
