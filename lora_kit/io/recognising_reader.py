"""Reading rows that the app has not seen: finding their dialect and their shape, then converting them."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import cast

from . import shapes
from .cells import without_nulls
from .files import read_records
from .known_dialects import DIALECTS
from .message_rows import join_message_rows
from .new_rows import RowReader
from .paths import named_columns
from .rewriting import rewrite_table
from .rows import convert_each, require_fields, sample_rows
from .table import Table, without_error_cells
from .types import Record, Row

SAMPLE_RECORDS = 200  # The shape is recognised from about this many.


class RecognisingReader:
    """Reads rows of any known layout. A row must have one of the fields in `needs`."""

    def __init__(self, recognise: Callable[..., tuple[str, Mapping[str, object]]], needs: str = "") -> None:
        self.recognise, self.needs = recognise, needs
        self.found: RowReader | None = None  # How the last rows were read. Those to answer are read alike.

    def read_table(self, table: Table, options: Mapping[str, str]) -> list[Row]:
        table, _ = rewrite_table(table, list(DIALECTS.values()), options)
        for note in table.warnings + table.notes:
            print(note)
        for reason, numbers in (table.broken | table.skipped).items():
            print(f"Left out {len(numbers):,} {table.unit}s, such as {numbers[:8]}: {reason}.")
        records = table.records
        name, arguments = self.recognise(
            table.columns, records[:: len(records) // SAMPLE_RECORDS + 1], **options
        )
        print(f"Reading the rows with {name}: {arguments}")
        shape, used = getattr(shapes, name), named_columns(arguments)
        self.found = shape, arguments
        rows = convert_each(records, lambda record: shape(without_error_cells(record, used), **arguments))
        return require_fields(rows, self.needs) if self.needs else require_fields(rows)

    def read_records(self, records: list[Record], options: Mapping[str, str]) -> list[Row]:
        numbers = list(range(1, len(records) + 1))
        return self.read_table(
            Table(list(records[0]), cast(list[Record], list(map(without_nulls, records))), numbers, "row"),
            options,
        )

    def read_file(
        self,
        path: str | Path,
        options: Mapping[str, str],
        limit: int | None,
        seed: int,
        sheet: str = "",
        encoding: str = "auto",
        delimiter: str = "auto",
        header_row: int | None = None,
    ) -> list[Row]:
        """A random sample of `limit` rows."""
        table = read_records(path, sheet=sheet, encoding=encoding, delimiter=delimiter, header_row=header_row)
        return sample_rows(self.read_table(join_message_rows(table, options), options), limit, seed)
