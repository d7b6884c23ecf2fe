"""A workbook's cell reads as the sheet shows it, and keeps the value that its format rounds or hides."""

import datetime

from .number_formats import SheetCell, show_cell
from .table import ErrorCell
from .types import StoredValue


class FormattedCell(str):
    __slots__ = ("number_format", "value")
    value: float | datetime.date | datetime.time | datetime.timedelta
    number_format: str


def read_cell(cell: SheetCell) -> str:
    if cell.data_type == "e":
        return ErrorCell(cell.value)
    if cell.value is None or isinstance(cell.value, str):
        return show_cell(cell)
    shown = FormattedCell(show_cell(cell))
    shown.value, shown.number_format = cell.value, cell.number_format or "General"
    return shown


def stored_text(cell: FormattedCell) -> str:
    """A number with all its digits, or a date as ISO 8601 writes it."""
    if isinstance(cell.value, bool):
        return str(cell)
    if isinstance(cell.value, datetime.timedelta):
        minutes, rest = divmod(abs(cell.value), datetime.timedelta(minutes=1))
        sign = "-" if cell.value.days < 0 else ""
        return f"{sign}{minutes // 60}:{minutes % 60:02}:{str(rest).rpartition(':')[2]}"
    if cell.isdecimal() and int(cell) == cell.value:  # The format may give an id its leading zeros.
        return str(cell)
    return str(cell.value).removesuffix(" 00:00:00")


def stored_value(cell: ErrorCell | FormattedCell) -> StoredValue:
    from openpyxl.utils.datetime import to_excel

    if isinstance(cell, ErrorCell):
        return "e", str(cell), "General"
    if isinstance(cell.value, bool):
        return "b", str(int(cell.value)), cell.number_format
    if isinstance(cell.value, int | float):
        return "n", repr(cell.value), cell.number_format
    # A workbook stores a date as a number of days, and only the format makes it a date.
    style = "yyyy-mm-dd hh:mm:ss" if cell.number_format == "General" else cell.number_format
    return "n", repr(to_excel(cell.value)), style
