"""The lines of a PDF, and the tables among them, which are told by the gaps between their cells."""

from collections.abc import Iterator
from typing import NamedTuple

from .tables import PlacedCell, are_column_names, under_columns

MAX_MARGIN_LINES = 4  # The footer and the running head that may stand between two rows.
MAX_CELL_LENGTH = 25  # Characters. A line of a column of prose is longer.


class PdfLine(NamedTuple):
    text: str
    size: int  # Of its letters.
    drop: float  # From the line above. Not positive at the top of a page or a column.
    cells: list[PlacedCell]  # Its parts between wide gaps.
    page: int
    bottom: float  # How far it is above the foot of the page.
    is_table: bool = False  # Then its text is the whole table, in Markdown.


def in_rows(lines: list[PdfLine]) -> list[PdfLine]:
    """A page's lines, with those of a table that was written a column at a time joined into its rows."""
    done: list[PdfLine] = []
    at = 0
    while at < len(lines):
        pairs = _rows_beside(done, lines, at) if lines[at].drop < 0 else []
        for place, line in pairs:
            done[place] = with_cells(done[place], line.cells)
        done += [] if pairs else [lines[at]]
        at += len(pairs) or 1
    return done


def _rows_beside(done: list[PdfLine], lines: list[PdfLine], at: int) -> list[tuple[int, PdfLine]]:
    """If a column starts at this line: each of its lines, with the place in `done` of the row on its left."""
    places = {round(line.bottom): place for place, line in enumerate(done)}
    pairs: list[tuple[int, PdfLine]] = []
    for line in lines[at:]:
        place = places.get(round(line.bottom), -1)
        if place <= (pairs[-1][0] if pairs else -1) or done[place].cells[-1].right > line.cells[0].left:
            break
        if any(len(cell.text) > MAX_CELL_LENGTH for cell in done[place].cells + line.cells):
            return []  # These are two columns of prose.
        pairs.append((place, line))
    names = [cell.text for cell in done[pairs[0][0]].cells + lines[at].cells] if pairs[2:] else []
    return pairs if are_column_names(names) else []


def with_cells(line: PdfLine, more: list[PlacedCell]) -> PdfLine:
    cells = sorted(line.cells + more, key=lambda cell: cell.left)
    return line._replace(text=" ".join(cell.text for cell in cells), cells=cells)


def with_tables(lines: list[PdfLine]) -> Iterator[PdfLine]:
    """A table that runs over several pages becomes one. What stood in the margins between follows it."""
    at = 0
    while at < len(lines):
        header = lines[at]
        names = [cell.text for cell in header.cells]
        rows, margins, end = rows_below(lines, at) if are_column_names(names) else ([], [], at)
        if len(rows) < 2 or not any(map(all, rows)):
            yield header
            at += 1
            continue
        written = ([cell.replace("|", r"\|") for cell in row] for row in [names, ["---"] * len(names), *rows])
        yield header._replace(text="\n".join(f"| {' | '.join(row)} |" for row in written), is_table=True)
        yield from margins
        at = end


def rows_below(lines: list[PdfLine], start: int) -> tuple[list[list[str]], list[PdfLine], int]:
    """The rows under this header, the lines that interrupt them, and the place of the first line after them."""
    header, rows, margins = lines[start], list[list[str]](), list[PdfLine]()
    end = start + 1
    while found := next_row(lines, end, header):
        row, first, after = found
        margins += lines[end:first]
        if row != [cell.text for cell in header.cells]:  # Each page may repeat the header.
            rows.append(row)
        end = after
    return rows, margins, end


def next_row(lines: list[PdfLine], at: int, header: PdfLine) -> tuple[list[str], int, int] | None:
    """Its cells, the place of its first line, and that of the line after its last."""
    for first in range(at, min(len(lines), at + MAX_MARGIN_LINES + 1)):
        row, after = read_row(lines, first, header)
        turns_page = lines[first].page > lines[at - 1].page
        follows = first == at and lines[first].drop < 4 * header.size
        if sum(map(bool, row)) > 1 and (follows or turns_page):
            return row, first, after
    return None


def read_row(lines: list[PdfLine], first: int, header: PdfLine) -> tuple[list[str], int]:
    """A row whose cells wrap comes as several lines, each of which goes on in the same or a later column."""
    row, column, at = [""] * len(header.cells), 0, first
    while at < len(lines) and lines[at].page == lines[first].page and lines[at].size <= header.size + 1:
        cells = under_columns(header.cells, lines[at].cells)
        filled = [place for place, cell in enumerate(cells) if cell]
        if not filled or filled[0] < column or (at > first and lines[at].drop > 1.7 * lines[at].size):
            break
        row = [f"{earlier} {cell}".strip() for earlier, cell in zip(row, cells, strict=True)]
        column, at = filled[-1], at + 1
    return row, at
