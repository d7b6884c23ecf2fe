"""The files of a zip or a folder. They are read one at a time, and no name leads outside."""

import os
import posixpath
import re
import shutil
import tempfile
import unicodedata
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from .table import MAX_FILE_BYTES, FileError, check_file_size, check_unpacked_size

MAX_FILES = 200_000
MAX_TOTAL_BYTES = 200_000_000_000
LITTER = re.compile(r"(^|/)(\.(?!\./)[^/]+|__MACOSX|Thumbs\.db|desktop\.ini|~\$[^/]*)(/|$)", re.IGNORECASE)
OUTSIDE = "lies outside the zip or folder"
UTF8_NAME = 0x800  # A zip entry's flag.
UNPACKING_ERRORS = (OSError, EOFError, RuntimeError, zlib.error, zipfile.BadZipFile)

Entry = tuple[zipfile.ZipFile, zipfile.ZipInfo]
Member = Entry | Path


def plain_path(name: str) -> str:
    """One spelling for the ways in which Windows and macOS write a path."""
    return posixpath.normpath(unicodedata.normalize("NFC", name.strip().replace("\\", "/")))


def leads_outside(name: str) -> bool:
    return bool(re.match(r"\.\.(/|$)|/|[A-Za-z]:/", name))


def natural_order(name: str) -> list[str]:
    """Puts 2.png before 10.png."""
    return [part.rjust(20) if part.isdigit() else part for part in re.split(r"(\d+)", name.casefold())]


class Archive:
    """`sizes` holds the files in order, and `outside` the names that lead elsewhere. Raises FileError."""

    def __init__(self, path: Path, whole: bool = False) -> None:
        """With `whole`, the file is taken as it is, as the only one."""
        self.path = path
        self.members: dict[str, Member] = {}
        self.outside: list[str] = []
        sizes: dict[str, int] = {}
        try:
            if whole:
                check_file_size(path.stat().st_size)
                self.members[path.name], sizes[path.name] = path, path.stat().st_size
            for name, member, size in () if whole else self._walk() if path.is_dir() else self._unzip():
                self.members[name], sizes[name] = member, size
                if len(sizes) > MAX_FILES:
                    raise FileError(
                        "too_many_files",
                        f"It holds more than {MAX_FILES:,} files, the limit. Use a part of it.",
                    )
        except (*UNPACKING_ERRORS, UnicodeError) as error:
            raise FileError(
                "damaged_file", f"It cannot be opened ({error}). Save or copy it again."
            ) from error
        check_unpacked_size(sum(sizes.values()), MAX_TOTAL_BYTES)
        self.sizes = {
            name: sizes[name] for name in sorted(sizes, key=lambda name: (natural_order(name), name))
        }
        spellings = [(each.casefold(), name) for name in sizes for each in {name, posixpath.basename(name)}]
        counts = Counter(spelling for spelling, _ in spellings)
        self.loosely = {spelling: name for spelling, name in spellings if counts[spelling] == 1}
        self.repeated = counts.keys() - self.loosely.keys()

    def _unzip(self) -> Iterator[tuple[str, Member, int]]:
        """Notion exports a zip that holds only zips. Those are read as folders."""
        entries = list(self._list(zipfile.ZipFile(self.path)))
        if not all(name.lower().endswith(".zip") for name, _, _ in entries):
            yield from entries
            return
        check_unpacked_size(sum(size for _, _, size in entries) - self.path.stat().st_size)
        for name, (outer, entry), _ in entries:
            copy = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as its members)
            with outer.open(entry) as packed:
                shutil.copyfileobj(packed, copy)
            inner = self._list(zipfile.ZipFile(copy))
            yield from ((f"{name[:-4]}/{each}", member, size) for each, member, size in inner)

    def _list(self, packed: zipfile.ZipFile) -> Iterator[tuple[str, Entry, int]]:
        for member in packed.infolist():
            name = member.filename
            if not member.flag_bits & UTF8_NAME:  # macOS and Linux write UTF-8 without saying so.
                with suppress(UnicodeError):
                    name = name.encode("cp437").decode()
            if name.endswith(("/", "\\")) or LITTER.search(name := plain_path(name)):
                continue
            if member.flag_bits & 1:
                raise FileError(
                    "password_protected", "It is protected by a password. Zip the files again without one."
                )
            if leads_outside(name):
                self.outside.append(name)
            else:
                yield name, (packed, member), member.file_size

    def _walk(self) -> Iterator[tuple[str, Member, int]]:
        root = self.path.resolve()
        for folder, inner, names in os.walk(root):
            inner[:] = [name for name in inner if not LITTER.search(name)]
            for file in (Path(folder, name) for name in names if not LITTER.search(name)):
                name = plain_path(file.relative_to(root).as_posix()).encode(errors="replace").decode()
                if not Path(os.path.realpath(file)).is_relative_to(root):
                    self.outside.append(name)
                elif file.is_file():
                    yield name, file, file.stat().st_size

    def find(self, written: str, folder: str = "") -> str:
        """The file that a row in `folder` names: as it is spelt, or else the only one that it could mean."""
        own, name = plain_path(written), plain_path(posixpath.join(folder, plain_path(written)))
        if name in self.outside or (own.startswith("..") and leads_outside(name)):
            raise ValueError(OUTSIDE)
        if name in self.sizes:
            return name
        if found := self.loosely.get(name.casefold()) or self.loosely.get(own.casefold()):
            return found
        # It may still start with the folders of the machine that it came from.
        parts = own.casefold().split("/")
        for ending in (posixpath.join(folder.casefold(), *parts[at:]) for at in range(1, len(parts))):
            if (found := self.loosely.get(ending)) and found.casefold() == ending:
                return found
        if own.casefold() in self.repeated:
            raise ValueError("is in several folders (name its folder too)")
        raise ValueError(OUTSIDE if leads_outside(own) else "is missing")

    @contextmanager
    def open(self, name: str, limit: int) -> Iterator[IO[bytes]]:
        """Raises ValueError with what is wrong, as the rest of a sentence about the file."""
        if self.sizes[name] > limit:
            raise ValueError(f"is over {limit / 1e6:,.0f} MB, the limit")
        member = self.members[name]
        try:
            with member.open("rb") if isinstance(member, Path) else member[0].open(member[1]) as file:
                yield file
        except UNPACKING_ERRORS:
            raise ValueError("cannot be unpacked") from None

    def read(self, name: str, limit: int = MAX_FILE_BYTES) -> bytes:
        with self.open(name, limit) as file:
            return file.read(self.sizes[name] + 1)
