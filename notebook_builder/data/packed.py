"""Rows that travelled in or beside a notebook, as a data file. They are normalised already."""

import gzip
import json
import re
import zlib
from pathlib import Path

from lora_kit.io.table import MAX_UNPACKED_BYTES, FileError, Table
from lora_kit.io.types import Record

from ..recipe.file_options import FILE_OPTIONS
from .media import carried_records

PARTS = [option.part for option in FILE_OPTIONS.values()]
TEST_PART = "test"  # Evaluation rows that came from the training data's own file.
# As pack_rows writes it: compact JSON, whose first row has one of TRL's shapes, or is one to answer.
OPENING = re.compile(
    rf'\{{"(?:{"|".join(PARTS)})":\[\{{"(?:(?:messages|prompt)":\[\{{"role"|cells":\{{|text":"(?:[^"\\]|\\.)*+(?:"\}}|","document":|\\?\Z))'.encode()
)


def read_unzipped(path: Path, most: int = MAX_UNPACKED_BYTES) -> bytes:
    """A browser may have unzipped the download."""
    with path.open("rb") as file:
        zipped = file.peek(2).startswith(b"\x1f\x8b")
        return (gzip.GzipFile(fileobj=file) if zipped else file).read(most)


def holds_packed_rows(path: Path) -> bool:
    try:
        return path.is_file() and bool(OPENING.match(read_unzipped(path, 20_000)))
    except (EOFError, OSError, zlib.error):
        return False


def read_parts(path: Path) -> dict[str, list[Record]]:
    """Raises FileError."""
    try:
        parts = json.loads(read_unzipped(path))
        return {
            part: [dict(row) for row in parts[part]] for part in (*PARTS, TEST_PART, "media") if part in parts
        }
    except (EOFError, OSError, RecursionError, TypeError, ValueError, zlib.error):
        raise FileError("These rows of a notebook are cut off or damaged. Download them again.") from None


def holds_test_rows(path: Path) -> bool:
    return TEST_PART in read_parts(path)


def read_packed(path: Path, key: str) -> Table | FileError:
    """The rows that the file holds for this option."""
    try:
        parts = read_parts(path)
        rows = parts.get(FILE_OPTIONS[key].part)
        if key == "data.eval_source":
            rows = rows or parts.get(TEST_PART)
        if rows and "media" in parts:
            rows = carried_records(rows, parts["media"])
    except FileError as error:
        return FileError(str(error))
    if not rows:
        return FileError(f"It holds a notebook's rows, but none for {key}.")
    columns = list(dict.fromkeys(name for row in rows for name in row))
    return Table(columns, rows, list(range(1, len(rows) + 1)), "row")
