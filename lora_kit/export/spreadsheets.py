"""CSV files and workbooks that open rightly in Excel, and in which text is never a formula."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ..io.answer_kinds import NUMBER
from ..io.types import StoredValue
from ..train.files import atomic_write

FORMULA_START = re.compile(r"\s*[=+@-]")
NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class DropDown(NamedTuple):
    column: int  # Counted from 0.
    choices: Sequence[str]


def as_text_cell(value: object) -> str:
    """A spreadsheet would run a cell such as =A1 or @SUM(1). After an apostrophe, it stays text."""
    text = "" if value is None else str(value)
    return f"'{text}" if FORMULA_START.match(text) and not re.fullmatch(NUMBER, text.strip()) else text


def from_text_cell(cell: str) -> str:
    """The text that as_text_cell was given."""
    return cell[1:] if cell.startswith("'") and FORMULA_START.match(cell, 1) else cell


def write_csv(path: Path, columns: Sequence[str], lines: Iterable[Sequence[object]]) -> None:
    # Excel takes a file for UTF-8 only if it starts with a byte-order mark.
    with (
        atomic_write(path) as place,
        place.open("w", encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        csv.writer(file).writerows(map(as_text_cell, line) for line in [columns, *lines])


def write_workbook(
    path: Path,
    columns: Sequence[str],
    lines: Iterable[Sequence[str | StoredValue]],
    drop_down: DropDown | None = None,
) -> None:
    import openpyxl

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("review" if drop_down else "answers")
    text_format = "@" if drop_down else "General"  # So that a typed label such as 1-2 becomes no date.

    def to_cell(value: str | StoredValue) -> object:
        data_type, text, number_format = ("s", value, text_format) if isinstance(value, str) else value
        escaped = NOT_IN_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
        cell = openpyxl.cell.WriteOnlyCell(sheet, escaped)
        # Left to guess, openpyxl takes text that starts with = for a formula, and rounds numbers.
        cell.data_type, cell.number_format = data_type, number_format
        if data_type == "s" and FORMULA_START.match(text):
            cell.quotePrefix = True  # It stays text when it is edited, too.
        return cell if text or drop_down else None

    if drop_down:
        # A list in the rule itself could hold only 255 characters, and no comma.
        listed = book.create_sheet("labels")
        listed.sheet_state, sheet.freeze_panes = "hidden", "A2"
        for choice in drop_down.choices:
            listed.append([to_cell(choice)])
        # With no error message, a new label can be typed in too.
        rule = openpyxl.worksheet.datavalidation.DataValidation(
            "list", f"labels!$A$1:$A${len(drop_down.choices)}", allow_blank=True, showErrorMessage=False
        )
        letter = openpyxl.utils.get_column_letter
        rule.add(f"{letter(drop_down.column + 1)}2:{letter(drop_down.column + 1)}1048576")
        sheet.data_validations.append(rule)
        for at in range(len(columns)):
            sheet.column_dimensions[letter(at + 1)].width = 25 if at == drop_down.column else 45
    with atomic_write(path) as place:
        for line in [columns, *lines]:
            sheet.append(list(map(to_cell, line)))
        book.save(place)
