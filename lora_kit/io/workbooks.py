"""Excel workbooks: choosing a sheet, and reading its rows."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import IO, Protocol

from .grid import read_grid
from .header import count_filled, count_header_words, find_header
from .notes import Choices
from .number_formats import SheetCell
from .options import FileOptions
from .stored_values import read_cell
from .table import FileError, Table


class Sheet(Protocol):
    """What is used of openpyxl's worksheet. Importing the class would slow the reading of other formats."""

    title: str
    sheet_state: str

    def reset_dimensions(self) -> None: ...

    def iter_rows(self) -> Iterator[tuple[SheetCell, ...]]: ...


def read_workbook(content: bytes, table: Table, options: FileOptions) -> None:
    import openpyxl

    table.unit, table.is_workbook = "row", True
    try:
        with warnings.catch_warnings(action="ignore"):  # They are about styles and extensions.
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            page = choose_sheet(book.worksheets, options.sheet, table)
            read_grid(sheet_rows(page, table), table, options.header_row)
    except FileError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise.
        raise FileError(
            "damaged_file", f"It is a damaged workbook ({error!s:.200}). Save it again as .xlsx."
        ) from error
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        pages = (archive.open(name) for name in archive.namelist() if name.startswith("xl/worksheets/sheet"))
        if any(map(has_unsolved_formula, pages)):
            table.note(
                "unsaved_formulas",
                "Some formulas have no saved result and read as empty. Open the workbook and save it.",
            )


def has_unsolved_formula(page: IO[bytes]) -> bool:
    return bool(
        re.search(rb'<c (?![^>]*t="str")[^>]*><f>[^<]*</f>(<v ?/>|<v></v>)?</c>', page.read(1_000_000))
    )


def choose_sheet(pages: list[Sheet], wanted: str, table: Table) -> Sheet:
    if wanted:
        for page in pages:
            if page.title.strip().casefold() == wanted.strip().casefold():
                return page
        titles = [page.title for page in pages]
        message = f"It has no sheet {wanted!r:.60}. Set data.sheet to one of {', '.join(map(repr, titles))}."
        raise FileError("no_such_sheet", message, "sheet", sheet_choices(titles))
    scores = {}
    for page in pages:
        head = list(islice((cells for _, cells in sheet_rows(page, Table()) if count_filled(cells)), 60))
        if head:
            header = head[find_header(head)]
            named = min(count_header_words(header), 2) if len(head) > 1 else 0
            scores[page] = (
                page.sheet_state == "visible",
                named,
                count_filled(header) > 1,
                0 if named else len(head),
            )
    chosen = max(scores, key=scores.__getitem__, default=pages[0])
    if others := [page.title for page in scores if page is not chosen]:
        listed = ", ".join(map(repr, others))
        message = f"The sheet {chosen.title!r} was read, and not {listed}. data.sheet chooses another."
        table.note("sheet_chosen", message, "sheet", choices=sheet_choices(others))
    return chosen


def sheet_choices(titles: list[str]) -> Choices:
    return {f"Read the sheet {title}": {"sheet": title} for title in titles}


def sheet_rows(page: Sheet, table: Table) -> Iterator[tuple[int, list[str]]]:
    page.reset_dimensions()  # Some programs store a wrong size.
    for number, cells in enumerate(page.iter_rows(), 1):
        yield number, list(map(read_cell, cells))
