"""Tables in a text: with pipes as in Markdown, with tabs or commas, or lined up with spaces."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, takewhile
from typing import NamedTuple

TABLE_RULE = re.compile(r"[\s|+:]*[-=][\s|+:=-]*")
CELL_SEPARATORS = (r"(?<!\\)\|", r"\t", r";(?! )", r",(?! )")
ALIGNED_CELL = re.compile(r"\S+(?: \S+)*")
COLUMN_NAME = re.compile(r"(19|20)\d\d|[#%]|[^\W\d_][^,:;!={}<>\"©]{0,50}(, \w{1,3}\.?)?")
MAX_HEADER_CHARACTERS = 2000


class PlacedCell(NamedTuple):
    text: str
    left: float
    right: float


class TableRow(NamedTuple):
    start: int
    end: int
    cells: list[str]


class TextTable(NamedTuple):
    start: int
    header: str  # Its lines as they stand.
    columns: list[str]
    rows: list[TableRow]


def are_column_names(cells: Sequence[str]) -> bool:
    """Each is a year or a few words: no number, bullet, end of a sentence or code. The first may be empty."""
    names = cells[1:] if len(cells) > 2 and not cells[0] else cells
    return len(names) > 1 and all(
        COLUMN_NAME.fullmatch(name) and len(name.split()) <= 5 and not re.search(r"\w{4}\.$", name)
        for name in names
    )


def under_columns(header: Sequence[PlacedCell], cells: Sequence[PlacedCell]) -> list[str]:
    """For each column, the cell that stands nearest to its name. Empty if the cells do not keep to the columns."""
    row = [""] * len(header)
    for cell in cells:
        overlaps = [min(cell.right, name.right) - max(cell.left, name.left) for name in header]
        column = overlaps.index(max(overlaps))
        if row[column] or sum(overlap > 0 for overlap in overlaps) > 1:
            return []
        row[column] = cell.text
    return row


def aligned_cells(line: str) -> list[PlacedCell]:
    return [PlacedCell(found[0], *found.span()) for found in ALIGNED_CELL.finditer(line)]


def split_cells(line: str, header: str) -> list[str]:
    """By the separator that the header has. Empty for a line that is no row."""
    separator = next((each for each in CELL_SEPARATORS if re.search(each, header.strip())), "")
    if not separator:
        cells = aligned_cells(line)
        return under_columns(aligned_cells(header), cells) if len(cells) > 1 else []
    if not re.search(separator, line):
        return []
    if separator == CELL_SEPARATORS[0]:
        line = re.sub(r"^\s*\||(?<!\\)\|\s*$", "", line)
    return [cell.strip() for cell in re.split(separator, line)]


def find_tables(text: str) -> Iterator[TextTable]:
    lines = text.split("\n")
    starts = [0, *accumulate(len(line) + 1 for line in lines)]
    at = 0
    while at < len(lines) - 1:
        table = table_at(lines, starts, at)
        if table:
            yield table
        at += text.count("\n", starts[at], table.rows[-1].end) + 1 if table else 1


def table_at(lines: list[str], starts: list[int], at: int) -> TextTable | None:
    """The one whose header is this line. `starts` holds where each line starts in the text."""
    header = lines[at]
    if len(header) > MAX_HEADER_CHARACTERS or TABLE_RULE.fullmatch(header):
        return None
    columns = split_cells(header, header)
    is_markdown = "|" in header and "|" in lines[at + 1] and TABLE_RULE.fullmatch(lines[at + 1])
    if not (is_markdown or are_column_names(columns)):
        return None
    below = (
        TableRow(starts[number], starts[number + 1] - 1, split_cells(lines[number], header))
        for number in range(at + 1, len(lines))
        if not TABLE_RULE.fullmatch(lines[number])
    )
    found = takewhile(lambda row: row.cells, below)
    first = next(found, None)
    if not first or not (is_markdown or len(first.cells) == len(columns)):
        return None
    rows = [first, *found]
    if len(rows) > 1 and (names := with_second_level(columns, first.cells)):
        columns, rows = names, rows[1:]
    height = starts.index(rows[0].start, at)
    return TextTable(starts[at], "\n".join(lines[at:height]) + "\n", columns, rows)


def with_second_level(upper: list[str], lower: list[str]) -> list[str]:
    """The names of a header of two rows, in which a title spans several columns. Empty for any other."""
    if len(upper) != len(lower) or all(upper[1:]):
        return []
    if not all(re.match(r"\W*[^\W\d]", name) or title for title, name in zip(upper, lower, strict=True)):
        return []
    if sum(map(bool, upper)) <= 1:
        return lower
    if any(name[:1].isdigit() for name in lower):
        return []
    spanning: Iterator[str] = accumulate(upper, lambda earlier, title: title or earlier)
    return [f"{title} {name}".strip() for title, name in zip(spanning, lower, strict=True)]


def has_real_header(table: TextTable) -> bool:
    """A list of properties and their values has none, although a converter makes one of its first row."""
    if len(table.columns) != 2:
        return any(table.columns)
    numbers = sum(bool(re.search(r"\d", row.cells[-1])) for row in table.rows) / len(table.rows)
    return not re.search(r"\d", table.columns[1]) and not 0.25 < numbers < 0.75
