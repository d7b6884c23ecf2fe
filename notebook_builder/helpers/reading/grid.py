"""Rows of cells, from delimited text or a sheet: finding the header, and naming the cells by it."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import chain, islice

from .table import Table

# Two of these in a row mark it as the header, whatever stands above it.
HEADER_WORDS = (
    "prompt|question|instruction|query|input|context|system|user|response|answer|completion|output|assistant|"
    "text|content|messages|conversations|chosen|rejected|label|category|id"
)


def count_filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def count_header_words(cells: list[str]) -> int:
    return len(
        {cell.strip().lower() for cell in cells if re.fullmatch(rf"\s*({HEADER_WORDS})s?\s*", cell, re.I)}
    )


def find_header(grid: list[list[str]]) -> int:
    """The header's place among the first rows that are not blank."""
    for at, cells in enumerate(grid[:30]):
        if count_header_words(cells) > 1:
            return at
    reach = [max(at for at, cell in enumerate(cells, 1) if cell.strip()) for cells in grid]
    usual_reach = sorted(reach)[len(grid) // 2]
    least_filled = 2 if 2 * sum(count_filled(cells) > 1 for cells in grid) >= len(grid) else 1
    for at, cells in enumerate(grid[:30]):
        remark = cells[0].startswith("# ") or (
            cells[0].strip().endswith(":") and not cells[-1].strip().endswith(":")
        )
        if (
            count_filled(cells) >= least_filled
            and (count_header_words(cells) or reach[at] >= usual_reach)
            and not remark
        ):
            return at
    return 0


def read_grid(grid: Iterable[tuple[int, list[str]]], table: Table) -> None:
    """Numbered rows of cells, from a CSV file or a sheet, become records."""
    filled = ((number, cells) for number, cells in grid if "".join(cells).strip())
    head = list(islice(filled, 60))
    if not head:
        return
    at = find_header([cells for _, cells in head])
    start, header = head[at][0], [cell.strip().strip("\ufeff") for cell in head[at][1]]
    if at:
        title = " ".join(cell for cell in head[0][1] if cell.strip())
        table.notes.append(
            f"The header is {table.unit} {start}. What stands above it was skipped: {title[:60]!r}."
        )
    if not count_header_words(header) and any(
        len(name.split()) > 5 or name.endswith((".", "?")) for name in header
    ):
        table.notes.append(
            f"The header, {table.unit} {start}, reads like data. If it is, add column names above it."
        )
    names, seen = [], Counter[str]()
    for place, name in enumerate(header, 1):
        seen[name] += 1
        names.append(f"column {place}" if not name else name if seen[name] == 1 else f"{name} ({seen[name]})")
        if name and seen[name] == 2:
            table.notes.append(
                f"Two columns are named {name!r:.60}. The second is called {names[-1]!r:.66} here."
            )

    repeats = 0
    for number, cells in chain(head[at + 1 :], filled):
        if len(cells) > len(names) and "".join(cells[len(names) :]).strip() and table.unit == "line":
            table.reject(
                number, "there are more cells than the header has (put text with a separator in quotes)"
            )
        elif cells[0].strip().strip('\ufeff"') == header[0] and [c.strip() for c in cells[1:]] == header[1:]:
            repeats += 1
        else:
            if table.unit == "row":  # In a sheet, cells cannot slip: these are columns without a name.
                names += [f"column {place + 1}" for place in range(len(names), len(cells))]
            table.add(number, dict(zip(names, cells, strict=False)))
    if repeats:
        table.notes.append(f"Repeats of the header were skipped: {repeats:,}.")
    in_use = (
        {name for record in table.records for name, cell in record.items() if cell}
        if len(names) > count_filled(header)
        else set()
    )
    table.columns = [
        name for place, name in enumerate(names) if name in in_use or any(header[place : place + 1])
    ]
