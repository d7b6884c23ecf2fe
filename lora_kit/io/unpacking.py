"""The bytes of a file, taken out of its gzip or zip archive."""

import gzip
import io
import re
import zipfile
import zlib
from pathlib import Path

from .table import READABLE_FORMATS, FileError, check_file_size, check_unpacked_size


def unpack_file(path: Path) -> tuple[bytes, str]:
    """The content, and the name that it had before it was packed. Raises FileError."""
    try:
        return _unpack(path)
    except FileError:
        raise
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, RuntimeError, ValueError) as error:
        raise FileError("damaged_file", f"It cannot be opened ({error}). Save or copy it again.") from error


def _unpack(path: Path) -> tuple[bytes, str]:
    if not path.is_file():
        raise FileError(
            "no_such_file",
            "It is a folder. Name a file in it." if path.is_dir() else f"There is no file at {path}.",
        )
    check_file_size(path.stat().st_size)
    content, name = path.read_bytes(), path.name
    if content.startswith(b"\x1f\x8b"):
        with gzip.open(io.BytesIO(content)) as stream:
            size = 0  # Measured first, so that a file over the limit never fills the memory.
            while chunk := stream.read(1 << 22):
                check_unpacked_size(size := size + len(chunk))
            stream.seek(0)
            content, name = stream.read(), re.sub(r"(?i)\.gz(ip)?$", "", name)
    if content.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_unpacked_size(sum(member.file_size for member in archive.infolist()))
            names = [n for n in archive.namelist() if not re.search(r"/$|__MACOSX/|\.DS_Store$", n)]
            if len(names) == 1 and not names[0].lower().endswith((".xlsx", ".zip", ".gz")):
                return archive.read(names[0]), names[0]
            if "xl/workbook.xml" not in names:
                raise FileError(
                    "not_one_table", f"It is an archive or a document, not one table. {READABLE_FORMATS}"
                )
    return content, name
