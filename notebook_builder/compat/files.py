"""The released `helpers.files`, whose names are now in several modules of `helpers.reading`."""

from ..helpers.reading.decoding import (
    FOREIGN_FORMATS,
    LIKELY_ENCODINGS,
    decode_text,
    detect_encoding,
    guess_encoding,
    is_whole_text,
)
from ..helpers.reading.delimited import detect_delimiter, split_lines, split_loosely
from ..helpers.reading.files import read_records, read_text
from ..helpers.reading.grid import read_grid
from ..helpers.reading.header import HEADER_WORDS, count_filled, count_header_words, find_header
from ..helpers.reading.json_records import is_conversation, read_json, unwrap_json
from ..helpers.reading.json_values import (
    MOST_NESTING,
    SpelledNumber,
    blank_json_slips,
    check_nesting,
    next_json_value,
    parse_spelled_number,
    scan_json,
)
from ..helpers.reading.number_formats import show_cell, show_date, show_number
from ..helpers.reading.parquet import read_parquet
from ..helpers.reading.plain_text import read_paragraphs
from ..helpers.reading.table import (
    MOST_COLUMNS,
    MOST_FILE_BYTES,
    MOST_RECORDS,
    MOST_UNPACKED_BYTES,
    READABLE_FORMATS,
    FileError,
    Table,
    check_unpacked_size,
)
from ..helpers.reading.unpacking import unpack_file
from ..helpers.reading.workbooks import choose_sheet, has_unsolved_formula, read_workbook, sheet_rows

__all__ = [
    "FOREIGN_FORMATS",
    "HEADER_WORDS",
    "LEGACY_ENCODINGS",
    "MOST_COLUMNS",
    "MOST_FILE_BYTES",
    "MOST_NESTING",
    "MOST_RECORDS",
    "MOST_UNPACKED_BYTES",
    "READABLE_FORMATS",
    "FileError",
    "SpelledNumber",
    "Table",
    "blank_json_slips",
    "check_nesting",
    "check_unpacked_size",
    "choose_sheet",
    "count_filled",
    "count_header_words",
    "decode_text",
    "detect_delimiter",
    "detect_encoding",
    "find_header",
    "guess_legacy_encoding",
    "has_unsolved_formula",
    "is_conversation",
    "is_whole_text",
    "next_json_value",
    "parse_spelled_number",
    "read_grid",
    "read_json",
    "read_paragraphs",
    "read_parquet",
    "read_records",
    "read_text",
    "read_workbook",
    "scan_json",
    "sheet_rows",
    "show_cell",
    "show_date",
    "show_number",
    "split_lines",
    "split_loosely",
    "unpack_file",
    "unwrap_json",
]

LEGACY_ENCODINGS = " ".join(name for name in LIKELY_ENCODINGS.split() if not name.startswith("utf"))


def guess_legacy_encoding(sample: bytes) -> str:
    return guess_encoding(sample)
