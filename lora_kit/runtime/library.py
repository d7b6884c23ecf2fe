"""This library's own files, which every notebook carries and its user may edit."""

import hashlib
import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path

LIBRARY = Path(__file__).absolute().parents[1]
FOLDER_PREFIX = "lora-kit-"  # A notebook unpacks the library into this, followed by its checksum.


def library_files() -> dict[str, Path]:
    """By their paths from the folder above."""
    paths = {path.relative_to(LIBRARY.parent).as_posix(): path for path in LIBRARY.rglob("*.py*")}
    return {
        name: paths[name] for name in sorted(paths) if name.endswith((".py", ".pyi")) and "/." not in name
    }


def read_library() -> dict[str, str]:
    """Each file's text, by its path."""
    return {name: path.read_text(encoding="utf-8") for name, path in library_files().items()}


def library_checksum(files: Mapping[str, str]) -> str:
    return hashlib.sha256(json.dumps(files).encode()).hexdigest()[:10]


@cache
def library_edit() -> str:
    """The checksum of an unpacked library that was edited, as it was when first asked. Otherwise empty."""
    if not LIBRARY.parent.name.startswith(FOLDER_PREFIX):
        return ""
    checksum = library_checksum(read_library())
    return "" if LIBRARY.parent.name == FOLDER_PREFIX + checksum else checksum
