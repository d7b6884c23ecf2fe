"""Finding a table's header. It is the first row, unless there are clear signs that this is a title."""

import re
from collections.abc import Collection

HEADER_WORDS = (
    "prompt|question|instruction|query|input|context|system|user|response|answer|completion|output|assistant|"
    "text|content|messages|conversations|chosen|rejected|label|category|id"
)
MAX_TITLE_ROWS = 30


def count_filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def count_header_words(cells: list[str]) -> int:
    return len(
        {cell.strip().lower() for cell in cells if re.fullmatch(rf"\s*({HEADER_WORDS})s?\s*", cell, re.I)}
    )


def reads_like_names(cells: list[str]) -> bool:
    """Several cells, and no sentence, number or date among them."""
    names = [cell.strip() for cell in cells if cell.strip()]
    data = [name for name in names if len(name.split()) > 5 or re.search(r"\s.*[.?!]$|^[\d\s.,:/-]+$", name)]
    return len(names) > 1 and not data


def is_indexed(grid: list[list[str]]) -> bool:
    """Whether the first row is a header that leaves a column of row numbers unnamed, as pandas does."""
    return len(grid) > 1 and not grid[0][0].strip() and all(cells[0].isdecimal() for cells in grid[1:])


def is_title(cells: list[str]) -> bool:
    return count_filled(cells) == 1 and not re.fullmatch(HEADER_WORDS, "".join(cells).strip(), re.I)


def is_dated(cells: list[str]) -> bool:
    return bool(re.search(r"\b\d{1,4}[/.-]\d\d?[/.-]\d{1,4}", "|".join(cells)))


def is_remark(cells: list[str]) -> bool:
    """A title, a comment, or a fact about the export such as Author: Ann."""
    first, *others = [cell.strip() for cell in cells if cell.strip()]
    labelled = first.endswith(":") and not any(cell.endswith(":") for cell in others)
    return is_title(cells) or first.startswith("#") or labelled or is_dated(cells)


def find_header(grid: list[list[str]], after_gap: Collection[int] = ()) -> int:
    """The header's place among the first rows that are not blank. Those in `after_gap` follow a blank one."""
    width = sorted(map(count_filled, grid))[len(grid) // 2]
    places = range(min(len(grid), MAX_TITLE_ROWS))
    start = next((at for at in places if width == 1 or not is_title(grid[at]) or is_indexed(grid[at:])), 0)
    if count_header_words(grid[start]) > 1 and reads_like_names(grid[start]):
        return start
    for at in places[start + 1 :]:
        cells, above = grid[at], grid[start:at]
        if sum(count_filled(row) >= max(width, 2) and not is_remark(row) for row in above) > 3:
            break  # The table has begun.
        if not reads_like_names(cells):
            continue
        usual = count_header_words(cells) > 1
        names_answer = any(
            re.fullmatch("(answer|response|completion|output)s?", c.strip(), re.I) for c in cells
        )
        signs = [
            usual,
            usual and names_answer and len(above) == 1,
            at in after_gap and at + 1 not in after_gap and at + 1 < len(grid),
            all(count_filled(row) < count_filled(cells) for row in above),
            all(map(is_remark, above)),
            all(map(is_remark, above)) and any(map(is_dated, above)),
        ]
        if sum(signs) > 1:
            return at
    return start
