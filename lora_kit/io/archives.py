"""The files of a zip or a folder. Nothing is written to the disk, and no name leads outside."""

import os
import posixpath
import re
import unicodedata
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from .table import MAX_FILE_BYTES, FileError, check_file_size, check_unpacked_size

MAX_FILES = 50_000
LITTER = re.compile(r"(^|/)(\.(?!\./)[^/]+|__MACOSX|Thumbs\.db|desktop\.ini|~\$[^/]*)(/|$)", re.IGNORECASE)
OUTSIDE = "lies outside the zip or folder"
UTF8_NAME = 0x800  # A zip entry's flag.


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
        self.zip: zipfile.ZipFile | None = None
        self.members: dict[str, zipfile.ZipInfo | Path] = {}
        self.outside: list[str] = []
        sizes: dict[str, int] = {}
        try:
            if path.is_file():
                check_file_size(path.stat().st_size)
            if whole:
                self.members[path.name], sizes[path.name] = path, path.stat().st_size
            for name, member, size in () if whole else self._walk() if path.is_dir() else self._list():
                self.members[name], sizes[name] = member, size
                if len(sizes) > MAX_FILES:
                    raise FileError(
                        "too_many_files",
                        f"It holds more than {MAX_FILES:,} files, the limit. Use a part of it.",
                    )
        except (OSError, zipfile.BadZipFile, UnicodeError, NotImplementedError) as error:
            raise FileError(
                "damaged_file", f"It cannot be opened ({error}). Save or copy it again."
            ) from error
        check_unpacked_size(sum(sizes.values()))
        self.sizes = {
            name: sizes[name] for name in sorted(sizes, key=lambda name: (natural_order(name), name))
        }
        spellings = [(each.casefold(), name) for name in sizes for each in {name, posixpath.basename(name)}]
        counts = Counter(spelling for spelling, _ in spellings)
        self.loosely = {spelling: name for spelling, name in spellings if counts[spelling] == 1}
        self.repeated = counts.keys() - self.loosely.keys()

    def _list(self) -> Iterator[tuple[str, zipfile.ZipInfo | Path, int]]:
        self.zip = zipfile.ZipFile(self.path)
        for member in self.zip.infolist():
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
                yield name, member, member.file_size

    def _walk(self) -> Iterator[tuple[str, zipfile.ZipInfo | Path, int]]:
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

    def read(self, name: str, limit: int = MAX_FILE_BYTES) -> bytes:
        """Raises ValueError with what is wrong, as the rest of a sentence about the file."""
        if self.sizes[name] > limit:
            raise ValueError(f"is over {limit / 1e6:,.0f} MB, the limit")
        try:
            if isinstance(member := self.members[name], Path):
                return member.read_bytes()
            assert self.zip
            with self.zip.open(member) as file:
                return file.read(member.file_size + 1)
        except (OSError, EOFError, RuntimeError, zlib.error, zipfile.BadZipFile):
            raise ValueError("cannot be unpacked") from None
