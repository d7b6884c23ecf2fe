"""Uploads that hold several files: taking one out, adding some, and finding a notebook among them."""

import secrets
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lora_kit.io.archives import Archive
from lora_kit.io.notes import count_of
from lora_kit.kinds.contents import is_collection
from notebook_builder.recipe import RecipeError
from notebook_builder.recipe.documents import METADATA_KEY, SCRIPT_OPENING

from ..server.uploads import MAX_UPLOAD_BYTES, safe_name
from .documents import MAX_DOCUMENT_BYTES


@contextmanager
def _unpacking(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as fault:
        message = f"{path.name} could not be unpacked: {fault}"
        raise RecipeError.about("", message, code="damaged_file") from None


def files_in(path: Path) -> dict[str, bytes]:
    """By the names that the page lists. Any other file than a zip is its own only one. Raises RecipeError."""
    with _unpacking(path):
        archive = Archive(path, whole=not is_collection(path))
        if sum(archive.sizes.values()) > MAX_UPLOAD_BYTES:
            raise ValueError(f"its files are over {MAX_UPLOAD_BYTES / 1e6:,.0f} MB together, the limit.")
        return {name: archive.read(name) for name in archive.sizes}


def _new_place(beside: Path, name: str) -> Path:
    """In a folder of its own, and so with a token of its own. The earlier upload stays, for Undo."""
    folder = beside.parent.with_name(secrets.token_hex(16))
    folder.mkdir()
    return folder / safe_name(name)


def store_file(beside: Path, name: str, content: bytes) -> Path:
    path = _new_place(beside, name.rpartition("/")[2])
    path.write_bytes(content)
    return path


def store_zip(beside: Path, files: dict[str, bytes]) -> Path:
    path = _new_place(beside, f"{count_of(len(files), 'file')}.zip")
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return path


def names_in(path: Path) -> list[str]:
    """Empty for what is no zip of files, or a damaged one: the preview names the damage."""
    try:
        return list(Archive(path).sizes) if is_collection(path) else []
    except ValueError:
        return []


def builds_in(path: Path) -> list[str]:
    """The notebooks and scripts in a zip that were built here."""
    if not (names := [name for name in names_in(path) if name.lower().endswith((".ipynb", ".py"))]):
        return []
    with _unpacking(path):
        archive = Archive(path)
        small = (name for name in names if archive.sizes[name] <= MAX_DOCUMENT_BYTES)
        return [name for name in small if _is_build(name, archive.read(name))]


def _is_build(name: str, content: bytes) -> bool:
    if name.lower().endswith(".py"):
        return content.startswith(SCRIPT_OPENING.encode())
    return f'"{METADATA_KEY}"'.encode() in content
