"""Plain text: a record for each paragraph or line."""

from collections.abc import Sequence
from itertools import pairwise

from .table import Table


def read_paragraphs(lines: Sequence[str], table: Table) -> None:
    filled = [number for number, line in enumerate(lines) if line.strip()]
    table.columns = ["text"] if filled else []
    gaps = sum(later - earlier > 1 for earlier, later in pairwise(filled))
    by_paragraph = gaps > len(filled) / 100  # A stray blank line does not make a list into paragraphs.
    start = None
    for number in filled:
        start = number if start is None else start
        if not by_paragraph or number == filled[-1] or not lines[number + 1].strip():
            table.add(start + 1, {"text": "".join(lines[start : number + 1]).removesuffix("\n")})
            start = None
    table.prose = piece = "paragraph" if by_paragraph else "line"
    table.note("read_as_text", f"It was read as plain text, with a row for each {piece}.")
