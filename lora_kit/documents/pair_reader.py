"""Reading a private file that may hold the pairs which an earlier run wrote."""

from collections.abc import Mapping

from ..io.recognising_reader import RecognisingReader
from ..io.table import Table
from ..io.types import Row
from .pair_file import is_written, written_rows


class PairReader(RecognisingReader):
    """Also reads questions.csv, whose rows name their passages."""

    def read_table(self, table: Table, options: Mapping[str, str]) -> list[Row]:
        return written_rows(table) if is_written(table) else super().read_table(table, options)
