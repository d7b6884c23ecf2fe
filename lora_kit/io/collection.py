"""The rows of a zip or a folder, with an account of its files."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

from .archives import OUTSIDE, Archive
from .files import read_content
from .notes import Level, Note, count_of, some_names
from .options import FileOptions
from .splits import find_splits
from .table import FileError, Table, check_unpacked_size

TABLE_NAME = re.compile(r"(?i)\.(csv|tsv|jsonl?|ndjson|parquet|xlsx)$")
ABOUT_THE_DATA = re.compile(
    r"(?i)(^|/)(readme[^/]*|(licen[cs]e|(sample_?)?submission|dataset_(info|dict)s?)(\.\w+)?)$"
)
FOLDER = "\0folder"  # In a record from an archive: where its table is.


class Reason(NamedTuple):
    """Why a file is not used. Without a level it gets no note, since another note tells of it."""

    text: str
    level: Level | None = "warning"


NO_ROW = Reason("its row is left out", None)
NOT_SAMPLED = Reason("it is not in the random sample", None)


@dataclass
class Collection:
    """`reasons` explains the files that will not be used, and `used` holds those that the tables were read from."""

    archive: Archive
    train: Table = field(default_factory=lambda: Table(unit="row"))
    test: Table | None = None
    used: set[str] = field(default_factory=set)
    reasons: dict[str, Reason] = field(default_factory=dict)
    joined: dict[str, Table] = field(default_factory=dict)  # For each table, the side that has its rows.
    sources: dict[str, str] = field(default_factory=dict)  # For a file, the text file of its answer.

    def leave_out(self, names: Iterable[str], reason: Reason) -> None:
        """The first reason that a file gets stands."""
        for name in names:
            self.reasons.setdefault(name, reason)

    def read_table(self, name: str, options: FileOptions, read_as: str = "") -> Table:
        """`read_as` is a name with another ending. Raises FileError."""
        try:
            return read_content(lambda: (self.archive.read(name), read_as or name), options)
        except FileError as error:
            note = error.note
            raise FileError(note.code, f"{name}: {error}", note.option, note.choices) from None
        except ValueError as fault:
            raise FileError("damaged_file", f"{name} {fault}. Save or copy it again.") from None

    def check_size(self, names: Iterable[str]) -> None:
        """Of files that are held in memory together."""
        check_unpacked_size(sum(self.archive.sizes[name] for name in names))

    def add_tables(self, tables: Mapping[str, Table], split: bool) -> None:
        """With `split`, those named as tests are kept apart, and rival tables are refused."""
        names = list(tables)
        splits = split and find_splits({name: name.rpartition(".")[0].split("/") for name in names})
        if splits:
            folders = {posixpath.dirname(name) for name in splits.train | splits.test}
            spare = {
                name
                for name in tables.keys() - splits.train - splits.test
                if posixpath.dirname(name) in folders
            }
            self.leave_out(spare, Reason("it stands beside tables that are named as train and test"))
            names, self.test = [name for name in names if name not in spare], Table(unit="row")
        elif split and _are_rivals(names) and not _are_parts(list(tables.values())):
            message = (
                f"It holds several tables: {some_names(names)}. They have other columns, or many of the same rows. "
                "Keep one, name them train and test, or give the others as data.more_source."
            )
            raise FileError("several_tables", message)
        for name in names:
            self.joined[name] = self.test if splits and self.test and name in splits.test else self.train
            _join(self.joined[name], tables[name], name)
            self.used.add(name)

    def tables_of(self, side: Table) -> list[str]:
        return [name for name, table in self.joined.items() if table is side]

    def unused(self, other: Reason) -> dict[Reason, list[str]]:
        """Every file that is not used. `other` is the reason of those that have none yet."""
        found = {Reason(f"it {OUTSIDE}"): list(self.archive.outside)} if self.archive.outside else {}
        for name in self.archive.sizes:
            if name not in self.used:
                found.setdefault(self.reasons.get(name) or _by_name(name) or other, []).append(name)
        return found


def _are_rivals(names: list[str]) -> bool:
    """Whether a folder has several tables that are not numbered parts of one."""
    series = {(posixpath.dirname(name), re.sub(r"\d+", "", name)) for name in names}
    return len(series) > len({folder for folder, _ in series})


def _are_parts(tables: list[Table]) -> bool:
    """Whether they have the same columns, and are not versions of one table, which share most of their rows."""
    if len({frozenset(table.columns) for table in tables}) > 1:
        return False
    rows = [
        {repr([record.get(name) for name in tables[0].columns]) for record in table.records}
        for table in tables
    ]
    return all(2 * len(one & other) <= min(len(one), len(other)) for one, other in combinations(rows, 2))


def _by_name(name: str) -> Reason | None:
    if name.lower().endswith(".zip"):
        return Reason("it is a zip inside another (unpack it first)")
    return Reason("it describes the data", "notice") if ABOUT_THE_DATA.search(name) else None


def note_unused_files(unused: Mapping[Reason, list[str]]) -> list[Note]:
    return [
        Note(
            "files_not_used",
            f"{count_of(len(names), 'file')} not used, where {text}: {some_names(names)}.",
            level=level,
        )
        for (text, level), names in unused.items()
        if level
    ]


def _join(table: Table, part: Table, name: str) -> None:
    """The rows of a later table are numbered on from the earlier one's."""
    start = table.last_number()
    table.columns += [column for column in part.columns if column not in table.columns]
    table.notes += [note for note in part.notes if note not in table.notes]
    if not start:
        table.unit, table.header_number, table.prose = part.unit, part.header_number, part.prose
    elif not any(note.code == "tables_joined" for note in table.notes):
        table.unit = "row"
        table.note(
            "tables_joined", f"Its tables are joined in order. The rows of {name} count from {start + 1:,}."
        )
    place = {FOLDER: posixpath.dirname(name)}
    for number, record in zip(part.numbers, part.records, strict=True):
        table.add(start + number, record | place)
    for own, joined in ((part.broken, table.broken), (part.skipped, table.skipped)):
        for reason, numbers in own.items():
            joined.setdefault(reason, []).extend(start + number for number in numbers)
    table.unread |= {start + number: record | place for number, record in part.unread.items()}
    table.is_workbook |= part.is_workbook
