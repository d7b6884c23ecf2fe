"""CSV, TSV and their like: finding the separator, and splitting lines into cells."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, takewhile

from .header import count_filled, count_header_words, find_header, is_indexed
from .table import MOST_UNPACKED_BYTES, FileError, Table


def detect_delimiter(lines: Sequence[str], suffix: str) -> str:
    """The separator under which the rows best match a header; empty for prose."""
    head = list(islice((line for line in lines if line.strip()), 500))
    scores = []
    for delimiter in "\t,;|":
        grid = [
            cells for _, cells in islice(split_lines(head, delimiter, Table()), 60) if count_filled(cells)
        ]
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
    csv.field_size_limit(MOST_UNPACKED_BYTES)
    first = next((line for line in lines if delimiter in line.strip()), "")
    spaced = delimiter != "\t" and first.count(delimiter + " ") == first.count(delimiter) > 0
    spaced = spaced and (
        count_header_words(first.split(delimiter)) > 0 or len(first.split()) <= first.count(delimiter) + 1
    )
    done = rescanned = 0
    width, swallowing = first.count(delimiter) + 1, []

    def is_row(line: str) -> bool:
        """In prose a space follows a comma, and in most tables none does."""
        bare = re.sub(r'"[^"]*"', "", line)
        found = bare.count(delimiter) - (0 if spaced else bare.count(delimiter + " "))
        return found == width - 1

    while done < len(lines):
        offset = done
        rest = map(lines.__getitem__, range(offset, len(lines)))
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=spaced, strict=True)
        try:
            for cells in reader:
                start, done = done, offset + reader.line_num
                if done == start + 1:
                    width = len(cells) if len(cells) > 1 else width
                elif width > 1 and all(map(is_row, filter(str.strip, lines[start:done]))):
                    swallowing.append(f"{start + 1} to {done}")
                yield start + 1, cells
        except csv.Error:
            rescanned += offset + reader.line_num - done
            if rescanned > 20 * len(lines) + 250_000:
                raise FileError(
                    f"Quotes are left open all over it, as on line {done + 1}. Export it again."
                ) from None
            start, loose = done, split_loosely(lines[done].removesuffix("\n"), delimiter)
            done += 1 + count_continued(lines, start, delimiter, is_row, is_open=not loose)
            if loose and done == start + 1:
                yield done, loose
                continue
            table.reject(start + 1, "a quote is out of place, or opened and not closed")
            for number in range(start + 2, done + 1):
                table.skip(number, "it belongs to a record with a broken quote")
    if swallowing:
        more = f" and {len(swallowing) - 5:,} more places" if len(swallowing) > 5 else ""
        table.warnings.append(
            f"A quote joins lines that look like rows into one cell: lines {', '.join(swallowing[:5])}{more}. "
            "If they are rows, remove the stray quote."
        )


def count_continued(
    lines: Sequence[str], start: int, delimiter: str, is_row: Callable[[str], bool], is_open: bool
) -> int:
    """How many of the lines after a broken quote belong to its record."""
    separator, later = re.escape(delimiter), range(start + 1, len(lines))[:200]
    prose = len(list(takewhile(lambda at: not is_row(lines[at]), later)))
    for count, line in enumerate(map(lines.__getitem__, later if is_open or prose else ()), 1):
        opens = re.search(rf'{separator}"(?!$)', line)
        before = line[: opens.start()] if opens else line
        if before.count('"') % 2 and re.search(rf'" *({separator}|$)', before):
            return count
        if opens or (not is_open and count > prose):
            break
    return prose if is_open else 0


def split_loosely(line: str, delimiter: str) -> list[str]:
    """Cells of a line whose quotes break the rules: "Hi" she said, or \\" for a quote."""
    end = f"(?:{re.escape(delimiter)})"
    cells = []
    pattern = rf' *"((?:\\"(?!{end})|""|[^"])*+)" *{end}|(.*?){end}'
    for match in re.finditer(pattern, line + delimiter):
        quoted, plain = match.groups()
        if quoted is None and plain.startswith('"') and plain.count('"') % 2 and delimiter != "\t":
            return []
        cells.append(plain if quoted is None else re.sub(r'["\\]"', '"', quoted))
    return cells
