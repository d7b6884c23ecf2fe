"""Read a data file as people save it. The content decides the format, and text stays text."""

import re
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

from .decoding import decode_pieces, has_damage, reject_damaged_records
from .delimited import detect_delimiter, split_lines
from .grid import read_grid
from .json_records import read_json
from .lines import Lines
from .parquet import read_parquet
from .plain_text import read_paragraphs
from .table import MAX_COLUMNS, FileError, Table
from .unpacking import unpack_file
from .workbooks import read_workbook


def read_records(
    path: str | Path,
    *,
    sheet: str = "",
    encoding: str = "auto",
    delimiter: str = "auto",
    header_row: int | None = None,
    progress: Callable[[int], object] | None = None,
) -> Table:
    """Raises ValueError for a file that cannot be read. `progress` is told the number of rows so far.

    `header_row` is the number of a table's header: 0 if it has none, and None to find it.
    """
    path = Path(path).expanduser()
    return read_content(
        partial(unpack_file, path), Table(progress=progress), sheet, encoding, delimiter, header_row
    )


def read_content(
    unpack: Callable[[], tuple[bytes, str]],
    table: Table,
    sheet: str = "",
    encoding: str = "auto",
    delimiter: str = "auto",
    header_row: int | None = None,
) -> Table:
    """`unpack` gives the file's bytes and its name. Only this function holds the bytes, so it can free them."""
    try:
        content, name = unpack()
    except FileError:
        raise
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, RuntimeError, ValueError) as error:
        raise FileError(f"It cannot be opened ({error}). Save or copy it again.") from error
    if content.startswith(b"PK\x03\x04"):
        read_workbook(content, sheet, table, header_row)
    elif content.startswith(b"PAR1"):
        read_parquet(content, table)
    else:
        pieces = decode_pieces(content, encoding, table)
        del content
        read_pieces(pieces, Path(name).suffix.lower(), delimiter, table, header_row)
    if not table.records and not table.broken:
        header = f", only the header {', '.join(table.columns)!r:.200}" if table.columns else ""
        raise FileError(f"It has no rows{header}.")
    if len(table.columns) > MAX_COLUMNS:
        raise FileError(f"It has more than {MAX_COLUMNS:,} columns, the limit. Keep those that you need.")
    table.progress = None
    return table


def read_text(text: str, suffix: str, delimiter: str, table: Table) -> None:
    read_pieces([text], suffix, delimiter, table)


def read_pieces(
    pieces: list[str], suffix: str, delimiter: str, table: Table, header_row: int | None = None
) -> None:
    opening, damaged = pieces[0][:100_000].lstrip(), any(map(has_damage, pieces))
    named_json = suffix in (".json", ".jsonl", ".ndjson")
    loosely_json = named_json and re.search(r'\A"[^\n]*"$|^[\[{]', opening, re.M)
    quoted_header = re.match(r'"[^"\n]*"[,;\t|]', opening)
    if re.match(r'([\[\s]|//[^\n]*+)*+\{\s*"', opening) or (loosely_json and not quoted_header):
        text = "".join(pieces)
        pieces.clear()  # So that a large file is not held twice.
        read_json(text, table)
    else:
        if hint := re.match(r'"?sep=(.)"?[,;\t ]*$', pieces[0], re.I | re.M):
            pieces[0], delimiter = pieces[0][hint.end() :], hint[1] if delimiter == "auto" else delimiter
        lines = Lines(pieces)
        given = {"auto": "", "tab": "\t"}.get(delimiter, delimiter)
        if delimiter := given or detect_delimiter(lines, suffix):
            read_grid(split_lines(lines, delimiter, table), table, header_row)
            if given and len(table.columns) == 1 and re.search(r"[,;\t|]", table.columns[0]):
                table.warnings.append(f"Its header has no {given!r}. Set data.delimiter to auto.")
        else:
            read_paragraphs(lines, table)
    if damaged:
        reject_damaged_records(table)
