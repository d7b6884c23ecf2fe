"""The records of a file, what was skipped in reading it, and the limits on its size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from .notes import DataError, Noted
from .types import Record

MAX_FILE_BYTES = 500_000_000
MAX_UNPACKED_BYTES = 1_000_000_000
MAX_RECORDS = 5_000_000
MAX_COLUMNS = 20_000
SAMPLE_RECORDS = 200  # Columns and dialects are recognised from about this many.
READABLE_FORMATS = "Save the data as CSV, TSV, JSON, JSON Lines, .xlsx, Parquet or plain text."
Progress = Callable[[int], object]  # Told the number of rows read so far.


class FileError(DataError):
    """The file cannot be read."""


class BrokenLine(list[str]):
    """The cells of a line that a stray quote has made unreadable, as well as they can be told apart."""


class ErrorCell(str):
    """What a spreadsheet shows where a formula failed, such as #N/A."""


@dataclass
class Table(Noted):
    columns: list[str] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)  # Where each record starts, as an editor counts.
    unit: str = "line"
    broken: dict[str, list[int]] = field(default_factory=dict)  # Numbers of unreadable lines, by reason.
    progress: Progress | None = field(default=None, repr=False, compare=False)
    skipped: dict[str, list[int]] = field(default_factory=dict)  # Numbers of lines that hold no record.
    unread: dict[int, Record] = field(default_factory=dict)  # What broken and skipped lines hold, by number.
    header_number: int = 0
    is_workbook: bool = False
    is_partial: bool = False  # Its records are only some of their source's.
    dialects: tuple[str, ...] = ()  # Those that its records were rewritten from.
    prose: str = ""  # For plain text, what each record is: a "paragraph" or a "line".

    @classmethod
    def of(cls, records: list[Record]) -> "Table":
        return cls(columns_of(records), records, list(range(1, len(records) + 1)), "row")

    def sample(self) -> list[Record]:
        """Evenly spread records."""
        return self.records[:: len(self.records) // SAMPLE_RECORDS + 1]

    def add(self, number: int, record: Record) -> None:
        self.records.append(record)
        self.numbers.append(number)
        if len(self.records) > MAX_RECORDS:
            raise FileError(
                "too_many_rows", f"It has more than {MAX_RECORDS:,} rows, the limit. Use a part of it."
            )
        if self.progress and len(self.records) % 5000 == 0:
            self.progress(len(self.records))

    def reject(self, number: int, reason: str, record: Record | None = None) -> None:
        self.broken.setdefault(reason, []).append(number)
        if record:
            self.unread[number] = record

    def skip(self, number: int, reason: str) -> None:
        self.skipped.setdefault(reason, []).append(number)

    def last_number(self) -> int:
        lists = (self.numbers, *self.broken.values(), *self.skipped.values())
        return max((numbers[-1] for numbers in lists if numbers), default=0)

    def subset(self, places: Sequence[int]) -> "Table":
        records, numbers = [self.records[at] for at in places], [self.numbers[at] for at in places]
        return replace(self.emptied(), records=records, numbers=numbers)

    def emptied(self) -> "Table":
        """A copy without the records, which can be changed while this one stays as it is."""
        broken = {reason: list(numbers) for reason, numbers in self.broken.items()}
        return replace(self, records=[], numbers=[], notes=list(self.notes), broken=broken)


def columns_of(records: list[Record]) -> list[str]:
    """A key that starts with NUL is the reader's own."""
    return [key for key in dict.fromkeys(chain.from_iterable(records)) if not key.startswith("\0")]


def without_error_cells(record: Record, columns: list[str]) -> Record:
    """Raises ValueError for an error in one of these columns. In any other, it does no harm."""
    for column in columns:
        if isinstance(record.get(column), ErrorCell):
            raise ValueError(f"{column!r:.60} holds the error {record[column]}")
    return record


def check_file_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise FileError(
            "file_too_large", f"It is over {MAX_FILE_BYTES / 1e6:,.0f} MB, the limit. Use a part of it."
        )


def check_unpacked_size(size: int, limit: int | None = None) -> None:
    if size > (limit := limit or MAX_UNPACKED_BYTES):
        amount = f"{limit / 1e9:,.0f} GB" if limit > 1e9 else f"{limit / 1e6:,.0f} MB"
        raise FileError("file_too_large", f"Unpacked, it is over {amount}, the limit. Use a part of it.")
