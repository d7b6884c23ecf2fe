"""Read a data file as people save it. The content decides the format, and text stays text."""

import re
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

from .decoding import decode_text, reject_damaged_records
from .delimited import detect_delimiter, split_lines
from .grid import read_grid
from .json_records import read_json
from .parquet import read_parquet
from .plain_text import read_paragraphs
from .table import MOST_COLUMNS, FileError, Table
from .unpacking import unpack_file
from .workbooks import read_workbook


def read_records(
    path: str | Path,
    *,
    sheet: str = "",
    encoding: str = "auto",
    delimiter: str = "auto",
    progress: Callable[[int], object] | None = None,
) -> Table:
    """Raises ValueError for a file that cannot be read. `progress` is told the number of rows so far."""
    path, table = Path(path).expanduser(), Table(progress=progress)
    try:
        content, name = unpack_file(path)
    except FileError:
        raise
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, RuntimeError, ValueError) as error:
        raise FileError(f"It cannot be opened ({error}). Save or copy it again.") from error
    if content.startswith(b"PK\x03\x04"):
        read_workbook(content, sheet, table)
    elif content.startswith(b"PAR1"):
        read_parquet(content, table)
    else:
        text = decode_text(content, encoding, table)
        del content
        read_text(text, Path(name).suffix.lower(), delimiter, table)
    if not table.records and not table.broken:
        header = f", only the header {', '.join(table.columns)!r:.200}" if table.columns else ""
        raise FileError(f"It has no rows{header}.")
    if len(table.columns) > MOST_COLUMNS:
        raise FileError(f"It has more than {MOST_COLUMNS:,} columns, the limit. Keep those that you need.")
    table.progress = None
    return table


def read_text(text: str, suffix: str, delimiter: str, table: Table) -> None:
    opening = text[:100_000].lstrip()
    named_json = suffix in (".json", ".jsonl", ".ndjson")
    loosely_json = named_json and re.search(r'\A"[^\n]*"$|^[\[{]', opening, re.M)
    quoted_header = re.match(r'"[^"\n]*"[,;\t|]', opening)
    if re.match(r'([\[\s]|//[^\n]*+)*+\{\s*"', opening) or (loosely_json and not quoted_header):
        read_json(text, table)
    else:
        lines = [line + "\n" for line in text.split("\n")]  # splitlines would also split at U+2028.
        if hint := re.fullmatch(r'"?sep=(.)"?[,;\t]*\s*', lines[0], re.I):
            lines[0], delimiter = "\n", hint[1] if delimiter == "auto" else delimiter
        delimiter = {"auto": "", "tab": "\t"}.get(delimiter, delimiter) or detect_delimiter(lines, suffix)
        if delimiter:
            read_grid(split_lines(lines, delimiter, table), table)
        else:
            read_paragraphs(lines, table)
    reject_damaged_records(text, table)
