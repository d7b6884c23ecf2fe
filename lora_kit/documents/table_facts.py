"""A table's rows as statements that name their columns."""

from collections.abc import Iterator
from functools import lru_cache

from .tables import find_tables, has_real_header

NamedCells = list[tuple[str, str]]  # Each column's name, and the row's cell in it.


def split_at_rows(passage: str) -> Iterator[str | NamedCells]:
    """In order, the rows of its tables and the text between them."""
    done = 0
    for table in filter(has_real_header, find_tables(passage)):
        yield passage[done : table.start]
        subject = ""
        for start, end, cells in table.rows:
            if len(cells) != len(table.columns):
                yield passage[start:end]
                continue
            subject = cells[0] or subject  # A first cell may span several rows.
            yield list(zip(table.columns, [subject, *cells[1:]], strict=True))
        done = table.rows[-1].end
    yield passage[done:]


def row_statement(cells: NamedCells) -> str:
    return "; ".join(f"{name}: {cell}" if name else cell for name, cell in cells if cell)


@lru_cache(maxsize=64)  # Each pair about a passage asks for them.
def rows_by_statement(passage: str) -> dict[str, NamedCells]:
    return {row_statement(part): part for part in split_at_rows(passage) if isinstance(part, list)}
