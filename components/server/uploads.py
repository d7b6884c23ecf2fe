"""Visitors' files. Each is known only by a random token, is never served, and is deleted when unused."""

import asyncio
import os
import re
import secrets
import shutil
import time
import zipfile
from collections.abc import AsyncGenerator, AsyncIterable
from pathlib import Path, PureWindowsPath

from starlette.datastructures import Headers, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from lora_kit.io.table import MAX_FILE_BYTES
from notebook_builder.recipe import OPTIONS, RecipeError

KEEP_SECONDS = 3600
MAX_UPLOAD_BYTES = MAX_FILE_BYTES
MAX_STORED_BYTES = 10_000_000_000
MAX_STORED_FILES = 2000
MAX_FILES_AT_ONCE = 10_000
THROUGH_DRIVE = (
    f"Put it on Google Drive, turn on {OPTIONS['data.read_in_notebook'].label}, and give its path, "
    "such as /content/drive/MyDrive/photos.zip. The notebook then reads it there."
)


def safe_name(name: str) -> str:
    plain = "".join(letter if letter.isprintable() and letter not in '/\\:*?"<>|' else "_" for letter in name)
    return plain.encode()[-150:].decode(errors="ignore").strip(" .") or "data"


async def _within_limit(chunks: AsyncIterable[bytes]) -> AsyncGenerator[bytes, None]:
    size = 0
    async for chunk in chunks:
        if (size := size + len(chunk)) > MAX_UPLOAD_BYTES:
            limit = f"{MAX_UPLOAD_BYTES / 1e6:,.0f} MB"
            message = f"The file is over {limit}, the limit of an upload. {THROUGH_DRIVE}"
            raise RecipeError.about("", message, code="upload_too_large")
        yield chunk


def _zip_files(files: list[UploadFile], path: Path) -> Path:
    with zipfile.ZipFile(path, "w") as archive:
        for number, file in enumerate(files, 1):
            # A dropped folder's files come with their paths, which may be their labels.
            given = PureWindowsPath(file.filename or "")
            name = "/".join(part for part in given.parts if part not in ("..", given.anchor)) or "file"
            with archive.open(f"{number}/{name}" if name in archive.NameToInfo else name, "w") as inside:
                shutil.copyfileobj(file.file, inside)
    return path


class Uploads:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir()

    def new_folder(self) -> Path:
        """Its name is the token."""
        folder = self._folder / secrets.token_hex(16)
        folder.mkdir()
        return folder

    async def receive(self, name: str, chunks: AsyncIterable[bytes]) -> Path:
        path = self.new_folder() / safe_name(name)
        try:
            with path.open("wb") as file:
                async for chunk in _within_limit(chunks):
                    file.write(chunk)
        except BaseException:
            shutil.rmtree(path.parent, ignore_errors=True)
            raise
        return path

    async def receive_several(self, name: str, headers: Headers, chunks: AsyncIterable[bytes]) -> Path:
        """The files of a form, as one zip."""
        try:
            form = await MultiPartParser(
                headers, _within_limit(chunks), max_files=MAX_FILES_AT_ONCE, max_fields=0
            ).parse()
        except MultiPartException:
            message = f"At most {MAX_FILES_AT_ONCE:,} files can be sent at once. Put them in a zip."
            raise RecipeError.about("", message, code="too_many_files") from None
        try:
            files = [each for each in form.getlist("files") if isinstance(each, UploadFile)]
            return await asyncio.to_thread(_zip_files, files, self.new_folder() / safe_name(name))
        finally:
            await form.close()

    def find(self, token: str, name: str) -> Path | None:
        """Finding a file counts as using it."""
        path = self._folder / token / name
        if not re.fullmatch(r"[0-9a-f]{32}", token) or name != safe_name(name) or not path.is_file():
            return None
        os.utime(path.parent)
        return path

    def sweep(self) -> None:
        sweep_uploads(self._folder)


def sweep_uploads(folder: Path) -> None:
    prune(folder, KEEP_SECONDS, MAX_STORED_BYTES, MAX_STORED_FILES)


def prune(parent: Path, max_seconds: float, max_bytes: int, max_folders: int) -> None:
    """Delete the folders in `parent` that are too old, and then the oldest beyond the bounds."""
    kept = total = 0
    for folder in sorted(parent.glob("[!.]*/"), key=lambda folder: -folder.stat().st_mtime):
        size = sum(path.lstat().st_size for path in folder.rglob("*"))
        old = time.time() - folder.stat().st_mtime > max_seconds
        if old or total + size > max_bytes or kept >= max_folders:
            shutil.rmtree(folder, ignore_errors=True)
        else:
            kept, total = kept + 1, total + size
