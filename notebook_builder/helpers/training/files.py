"""Writing so that a full disk, or a runtime that ends, never leaves half a file in place of a whole one."""

import json
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError


@contextmanager
def naming_a_full_disk(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, SafetensorError) as error:  # Each library has its own.
        free = shutil.disk_usage(path.parent).free / 1e9
        raise RuntimeError(
            f"{path} could not be written ({error}). Its disk may be full: {free:.2f} GB are free. What was "
            "saved before is whole. Make room, then Run all."
        ) from None


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Where to write a file or a folder. It takes the place of `path` once it is whole."""
    with naming_a_full_disk(path), tempfile.TemporaryDirectory(".partial", ".", path.parent) as staging:
        yield Path(staging, path.name)
        if path.is_dir():
            path.rename(Path(staging, "replaced"))
        Path(staging, path.name).replace(path)


def write_json(path: Path, content: Mapping[str, object]) -> None:
    with writing(path) as partial_file:
        partial_file.write_text(json.dumps(content, indent=1), encoding="utf-8")
