"""CSV files that open rightly in Excel."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..reading.answer_kinds import NUMBER
from ..training.files import writing


def as_text_cell(value: object) -> str:
    """A spreadsheet would run a cell such as =A1 or @SUM(1). After an apostrophe, it stays text."""
    text = "" if value is None else str(value)
    return f"'{text}" if re.match(r"\s*[=+@-]", text) and not re.fullmatch(NUMBER, text.strip()) else text


def write_csv(path: Path, columns: Sequence[str], lines: Iterable[Sequence[object]]) -> None:
    # Excel takes a file for UTF-8 only if it starts with a byte-order mark.
    with writing(path) as place, place.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        csv.writer(file).writerows(map(as_text_cell, line) for line in [columns, *lines])
