"""Finding the adapter to use, also in a runtime that did not train it."""

import shutil
import tempfile
from pathlib import Path


def find_adapter(folder: Path) -> Path:
    """The one in the output folder, or else an adapter.zip that was uploaded beside the notebook."""
    if (folder / "adapter" / "adapter_config.json").exists():
        return folder / "adapter"
    if not Path("adapter.zip").exists():
        raise RuntimeError(f"There is no adapter in {folder}. Run “Train”, or upload your adapter.zip.")
    print("Using the uploaded adapter.zip.")
    shutil.unpack_archive("adapter.zip", unpacked := Path(tempfile.mkdtemp()))
    return unpacked
