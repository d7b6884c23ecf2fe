"""Rows of cells, from delimited text or a sheet, as records named by their header."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Literal

from .header import count_filled, count_header_words, find_header, reads_like_names
from .table import BrokenLine, FileError, Table
from .types import Record

NumberedCells = tuple[int, list[str]]
EMPTY_ROW = "it is empty"
HEADER_AGAIN = "it is the header again"
BROKEN_QUOTE = "a quote is out of place, or opened and not closed"
TOO_MANY_CELLS = "there are more cells than the header has (put text with a separator in quotes)"


def filled_rows(grid: Iterable[NumberedCells], table: Table) -> Iterator[NumberedCells]:
    """Empty rows are counted, but for those after the last that is filled."""
    empty: list[int] = []
    for number, cells in grid:
        if not any(map(str.strip, cells)):
            empty.append(number)
            continue
        if empty:
            table.skipped.setdefault(EMPTY_ROW, []).extend(empty)
            empty.clear()
        yield number, cells


def guess_header(head: list[NumberedCells], table: Table) -> int:
    """The number of the header's row. What may be wrong with the guess is noted."""
    empty = set(table.skipped.get(EMPTY_ROW, ()))
    after_gap = {at for at, (number, _) in enumerate(head) if number - 1 in empty}
    at = find_header([cells for _, cells in head], after_gap)
    start, header = head[at]
    if at:
        title = " ".join(cell for cell in head[0][1] if cell.strip())
        table.note(
            "header_below_title",
            f"The header is {table.unit} {start}, under {title[:60]!r}. If it is not, set data.header_row.",
            "header_row",
        )
    if count_header_words(header):
        return start
    candidates = [
        number for number, cells in head[at:] if count_header_words(cells) > 1 and reads_like_names(cells)
    ]
    if candidates:
        table.note(
            "header_in_doubt",
            f"The header is {table.unit} {start}. If it is {table.unit} {candidates[0]}, set data.header_row.",
            "header_row",
        )
    elif any(len(name.split()) > 5 or name.strip().endswith((".", "?")) for name in header):
        table.note(
            "header_like_data",
            f"The header, {table.unit} {start}, reads like data. If it is, set data.header_row to 0.",
            "header_row",
        )
    return start


def name_columns(header: list[str], table: Table) -> list[str]:
    names, seen = [], Counter[str]()
    for place, name in enumerate(header, 1):
        seen[name] += 1
        names.append(f"column {place}" if not name else name if seen[name] == 1 else f"{name} ({seen[name]})")
        if name and seen[name] == 2:
            table.note(
                "repeated_column",
                f"Two columns are named {name!r:.60}. The second is called {names[-1]!r:.66} here.",
            )
    return names


def take_header(rows: Iterator[NumberedCells], start: int, table: Table) -> list[str]:
    """Reads up to the header, and skips what stands above it."""
    for number, cells in rows:
        if number == start:
            return [cell.strip().strip("\ufeff") for cell in cells]
        if number > start:
            break
        table.skip(number, "it stands above the header")
    raise FileError(
        "no_header", f"No header starts on {table.unit} {start}. Change data.header_row.", "header_row"
    )


def name_cells(names: list[str], cells: list[str]) -> Record:
    """With a column of its own for each cell that the header has no name for."""
    further = (f"column {place + 1}" for place in range(len(names), len(cells)))
    return dict(zip([*names, *further], cells, strict=False))


def read_grid(
    grid: Iterable[NumberedCells], table: Table, header_row: int | Literal["auto"] = "auto"
) -> None:
    """`header_row` is the header's number, or 0 if there is no header."""
    filled = filled_rows(grid, table)
    head = list(islice(filled, 60))
    if not head:
        return
    readable = [(number, cells) for number, cells in head if not isinstance(cells, BrokenLine)]
    start = guess_header(readable or head, table) if header_row == "auto" else header_row
    table.header_number, rows = start, chain(head, filled)
    header = (
        take_header(rows, start, table) if start else [""] * max(len(cells) for _, cells in readable or head)
    )
    names = name_columns(header, table)
    for number, cells in rows:
        if isinstance(cells, BrokenLine):
            table.reject(number, BROKEN_QUOTE, name_cells(names, cells))
        elif len(cells) > len(names) and "".join(cells[len(names) :]).strip() and table.unit == "line":
            table.reject(number, TOO_MANY_CELLS, name_cells(names, cells))
        elif cells[0].strip().strip('\ufeff"') == header[0] and [c.strip() for c in cells[1:]] == header[1:]:
            table.skip(number, HEADER_AGAIN)
            table.unread[number] = name_cells(names, cells)
        else:
            if table.unit == "row":  # In a sheet, cells cannot slip: these are columns without a name.
                names += [f"column {place + 1}" for place in range(len(names), len(cells))]
            table.add(number, dict(zip(names, cells, strict=False)))
    in_use = (
        {name for record in table.records for name, cell in record.items() if cell}
        if len(names) > count_filled(header)
        else set()
    )
    table.columns = [
        name for place, name in enumerate(names) if name in in_use or any(header[place : place + 1])
    ]
