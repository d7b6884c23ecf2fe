"""Read a data file as people save it. The content decides the format, and text stays text."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from .decoding import decode_pieces, has_damage, reject_damaged_records
from .delimited import detect_delimiter, split_lines
from .grid import read_grid
from .json_records import read_json
from .lines import Lines
from .options import FileOptions
from .parquet import read_parquet
from .plain_text import read_paragraphs
from .table import MAX_COLUMNS, FileError, Progress, Table
from .unpacking import unpack_file
from .workbooks import read_workbook


def read_table(path: Path, options: FileOptions, progress: Progress | None = None) -> Table:
    """Raises FileError."""
    return read_content(partial(unpack_file, path), options, progress)


def read_content(
    unpack: Callable[[], tuple[bytes, str]], options: FileOptions, progress: Progress | None = None
) -> Table:
    """`unpack` gives the file's bytes and its name. Only this function holds the bytes, so it can free them."""
    table = Table(progress=progress)
    content, name = unpack()
    if content.startswith(b"PK\x03\x04"):
        read_workbook(content, table, options)
    elif content.startswith(b"PAR1"):
        read_parquet(content, table)
    else:
        pieces = decode_pieces(content, options.encoding, table)
        del content
        read_pieces(pieces, Path(name).suffix.lower(), table, options)
    if not table.records and not table.broken:
        header = f", only the header {', '.join(table.columns)!r:.200}" if table.columns else ""
        raise FileError("no_rows", f"It has no rows{header}.")
    if len(table.columns) > MAX_COLUMNS:
        raise FileError(
            "too_many_columns",
            f"It has more than {MAX_COLUMNS:,} columns, the limit. Keep those that you need.",
        )
    table.progress = None
    return table


def read_pieces(pieces: list[str], suffix: str, table: Table, options: FileOptions) -> None:
    delimiter = options.delimiter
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
            read_grid(split_lines(lines, delimiter, table), table, options.header_row)
            if given and len(table.columns) == 1 and re.search(r"[,;\t|]", table.columns[0]):
                message = f"Its header has no {given!r}. Set data.delimiter to auto."
                table.note("delimiter_not_found", message, "delimiter", "warning")
        else:
            read_paragraphs(lines, table)
    if damaged:
        reject_damaged_records(table)
