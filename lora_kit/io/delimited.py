"""CSV, TSV and their like: finding the separator, and splitting lines into cells."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice, pairwise, takewhile

from .header import count_filled, count_header_words, find_header, is_indexed
from .table import MAX_UNPACKED_BYTES, BrokenLine, FileError, Table

LONG_CELL_LINES = 20  # Fewer lines that look like rows may well be one cell.
MAX_ID_GAP = 20  # Deleted rows leave gaps. The numbers in a cell are further from its row's id.
MAX_RECORD_LINES = 200  # Of a record with a broken quote. More lines than this are rows of their own.


def detect_delimiter(lines: Sequence[str], suffix: str) -> str:
    """The separator under which the rows best match a header; empty for prose."""
    head = list(islice((line for line in lines if line.strip()), 500))
    scores = []
    for delimiter in "\t,;|":
        split = (cells for _, cells in islice(split_lines(head, delimiter, Table()), 60))
        grid = [cells for cells in split if count_filled(cells) and not isinstance(cells, BrokenLine)]
        at = find_header(grid) if grid else 0
        if grid and (count_filled(grid[at]) > 1 or is_indexed(grid[at:])):
            fit = sum(len(cells) == len(grid[at]) for cells in grid[at:]) / len(grid)
            words = count_header_words(grid[at]) + is_indexed(grid[at:])
            scores.append((words, fit, delimiter, grid[at], len(grid)))
    named_table = suffix in (".csv", ".tsv", ".tab", ".xls", ".xlsx")
    words, fit, delimiter, header, height = max(
        scores, key=lambda s: (s[0] > 1, s[1]), default=(0, 0, "", [], 0)
    )
    if words > 1 and (named_table or fit > 0.3):
        return delimiter
    one_column = "\x1f"  # A separator that never occurs, so commas stay in the text.
    if head and re.fullmatch(r"(?i)text|content|messages|conversations", head[0].strip(' "\n')):
        return one_column if named_table or suffix not in (".txt", ".md") else ""
    if named_table:
        return delimiter or one_column
    plain_names = all(re.fullmatch(r"\s*([\w-]+( [\w-]+)?)?\s*", cell) for cell in header)
    return delimiter if fit >= 0.9 and plain_names and (height > 2 or delimiter != ",") else ""


def split_lines(lines: Sequence[str], delimiter: str, table: Table) -> Iterator[tuple[int, list[str]]]:
    """Rows of cells, each with its first line. A stray quote costs one record, not the rest of the file."""
    csv.field_size_limit(MAX_UNPACKED_BYTES)
    first = next((line for line in lines if delimiter in line.strip()), "")
    spaced = delimiter != "\t" and first.count(delimiter + " ") == first.count(delimiter) > 0
    spaced = spaced and (
        count_header_words(first.split(delimiter)) > 0 or len(first.split()) <= first.count(delimiter) + 1
    )
    done = rescanned = 0
    widths, swallowing = Counter([first.count(delimiter) + 1]), []  # Of the rows so far.

    def is_row(line: str) -> bool:
        """In prose a space follows a comma, and in most tables none does."""
        bare = re.sub(r'"[^"]*"', "", line)
        found = bare.count(delimiter) - (0 if spaced else bare.count(delimiter + " "))
        return found + 1 in widths or row_number(line, delimiter) is not None

    @cache
    def has_few_open_quotes() -> bool:
        """A file whose cells often have several lines opens and closes many."""
        odd = sum(line.count('"') % 2 for line in lines)
        return odd <= max(2, len(lines) / 50)

    while done < len(lines):
        offset = done
        rest = map(lines.__getitem__, range(offset, len(lines)))
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=spaced, strict=True)
        try:
            for cells in reader:
                start, end = done, offset + reader.line_num
                if end == start + 1 and len(cells) > 1:
                    widths[len(cells)] += 1
                elif end > start + 1 and is_mostly_rows(lines[start:end], is_row):
                    following = islice(filter(str.strip, lines[end : end + 5]), 1)
                    misfit = end > start + 2 and len(cells) not in widths
                    stands_out = end - start >= LONG_CELL_LINES and has_few_open_quotes()
                    numbered = is_numbered([*lines[start:end], *following], delimiter)
                    if first and (misfit or stands_out or numbered):
                        raise csv.Error  # A second stray quote has closed the first.
                    if first or stands_out:  # In a file of one column, any line may be a row.
                        swallowing.append(f"{start + 1} to {end}")
                done = end
                yield start + 1, cells
        except csv.Error:
            rescanned += offset + reader.line_num - done
            if rescanned > 20 * len(lines) + 250_000:
                raise FileError(
                    "open_quotes",
                    f"Quotes are left open all over it, as on line {done + 1}. Export it again.",
                ) from None
            start, (cells, is_open) = done, split_loosely(lines[done], delimiter)
            done += 1 + count_continued(lines, start, delimiter, is_row, is_open)
            if not is_open and done == start + 1:
                yield done, cells
                continue
            for at in range(start, done):
                yield at + 1, BrokenLine(split_loosely(lines[at], delimiter)[0])
    if swallowing:
        more = f" and {len(swallowing) - 5:,} more places" if len(swallowing) > 5 else ""
        table.note(
            "stray_quote",
            f"A quote joins lines that look like rows into one cell: lines {', '.join(swallowing[:5])}{more}. "
            "If they are rows, remove the stray quote.",
            level="warning",
        )


def row_number(line: str, delimiter: str) -> int | None:
    """Of a line whose first cell is an id such as 17 or T-17."""
    found = re.match(rf"(?:[A-Z]+[-_]?)?(\d{{1,20}}){re.escape(delimiter)}", line)
    return int(found[1]) if found else None


def is_numbered(lines: Sequence[str], delimiter: str) -> bool:
    """Whether three or more lines open with rising ids, which the text of one cell hardly does."""
    numbers = [row_number(line, delimiter) for line in lines if line.strip()]
    ids = [number for number in numbers if number is not None]
    return len(ids) == len(numbers) > 2 and all(
        0 < later - earlier <= MAX_ID_GAP for earlier, later in pairwise(ids)
    )


def is_mostly_rows(lines: Sequence[str], is_row: Callable[[str], bool]) -> bool:
    filled = list(filter(str.strip, lines))
    return len(filled) > 1 and sum(map(is_row, filled)) > 0.8 * len(filled)


def count_continued(
    lines: Sequence[str], start: int, delimiter: str, is_row: Callable[[str], bool], is_open: bool
) -> int:
    """How many of the lines after a broken quote belong to its record."""
    separator, later = re.escape(delimiter), range(start + 1, len(lines))[:MAX_RECORD_LINES]
    prose = len(list(takewhile(lambda at: not is_row(lines[at]), later)))
    for count, line in enumerate(map(lines.__getitem__, later if is_open or prose else ()), 1):
        if row_number(line, delimiter) is not None or (
            delimiter in line and is_row(line) and '"' not in line
        ):
            break
        opens = re.search(rf'{separator}"(?!$)', line)
        before = line[: opens.start()] if opens else line
        if before.count('"') % 2 and re.search(rf'" *({separator}|$)', before):
            return count
        if opens or (not is_open and count > prose):
            break
    return prose if is_open and prose < MAX_RECORD_LINES else 0


def split_loosely(line: str, delimiter: str) -> tuple[list[str], bool]:
    """Cells of a line whose quotes break the rules, as in "Hi" she said, and whether a quote stays open."""
    end = f"(?:{re.escape(delimiter)})"
    cells, is_open = [], False
    pattern = rf' *"((?:\\"(?!{end})|""|[^"])*+)" *{end}|(.*?){end}'
    for match in re.finditer(pattern, line.removesuffix("\n") + delimiter):
        quoted, plain = match.groups()
        if quoted is None and plain.startswith('"') and plain.count('"') % 2 and delimiter != "\t":
            is_open = True
        cells.append(plain if quoted is None else re.sub(r'["\\]"', '"', quoted))
    return cells, is_open
