"""Writing so that a full disk, or a runtime that ends, never leaves half a file in place of a whole one."""

import json
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Where to write a file or a folder. It takes the place of `path` once it is whole."""
    try:
        with tempfile.TemporaryDirectory(".partial", ".", path.parent) as staging:
            yield Path(staging, path.name)
            if path.is_dir():
                path.rename(Path(staging, "replaced"))
            Path(staging, path.name).replace(path)
    except Exception as error:  # Each library has its own for a full disk.
        advice = "If its disk is full, make room and try again. Earlier files are whole."
        raise RuntimeError(f"{path} could not be written. {advice} ({error})") from None


def write_json(path: Path, content: Mapping[str, object]) -> None:
    """Write a JSON file, which takes the place of an earlier one only once it is whole."""
    with atomic_write(path) as partial_file:
        partial_file.write_text(json.dumps(content, indent=1), encoding="utf-8")


def list_files_under(path: Path) -> list[Path]:
    return [file for file in (path, *sorted(path.rglob("*"))) if file.is_file()]
