"""Finding the dialects that a table is written in, and rewriting its records in the plain form."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain

from .column_finder import fold_name
from .dialect import Dialect
from .paths import add_paths, named_columns, path_root
from .rows import convert_each
from .table import Table
from .types import Record

SAMPLE_RECORDS = 200


def rewrite_table(
    table: Table, dialects: Sequence[Dialect], options: Mapping[str, object]
) -> tuple[Table, list[Dialect]]:
    """A new table, and the dialects that it was in. `options` are those of recognise_shape."""
    table = with_paths(table, options)
    if options.get("format") == "text":
        return table, []
    used, sample = [], varied_sample(table.records)
    for dialect in dialects:
        if is_written_in(dialect, sample) and not overrules_options(dialect, sample, options):
            table = with_paths(apply_dialect(table, dialect), options)
            used.append(dialect)
            if dialect.order < 0:  # It has uncovered turns that the sample was not chosen by.
                sample = varied_sample(table.records)
            else:
                sample = [new for record in sample for new in read_leniently(dialect, record)]
    return table, used


def with_paths(table: Table, options: Mapping[str, object]) -> Table:
    records = add_paths(table.records, options)
    return table if records is table.records else replace(table, records=records, columns=columns_of(records))


def rewrite_records(records: list[Record], dialect: Dialect) -> list[Record]:
    """The records of another tool's export, in a usual layout."""
    return list(chain.from_iterable(convert_each(records, dialect.read)))


def columns_of(records: list[Record]) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(records)))


def varied_sample(records: list[Record]) -> list[Record]:
    """Evenly spread records, and one for each kind of turn, since tool calls and reasoning may be rare."""
    examples: dict[tuple[str, ...], Record] = {}
    for record in records:
        for cell in record.values():
            for turn in cell if isinstance(cell, list) else ():
                if isinstance(turn, dict) and not is_plain_turn(turn):
                    examples.setdefault(outline_turn(turn), record)
    return records[:: len(records) // SAMPLE_RECORDS + 1] + list(examples.values())[: 10 * SAMPLE_RECORDS]


def is_plain_turn(turn: Record) -> bool:
    spoken = turn.get("role") in ("system", "user", "assistant")
    return spoken and len(turn) == 2 and isinstance(turn.get("content"), str)


def outline_turn(turn: Record) -> tuple[str, ...]:
    outline: tuple[str, ...] = (str(turn.get("role") or turn.get("from")), *turn)
    parts = turn.get("content") or turn.get("parts")
    if not isinstance(parts, list):
        return outline
    for part in parts:
        if isinstance(part, dict):
            outline += (str(part.get("type")), *part)
    return outline


def read_leniently(dialect: Dialect, record: Record) -> list[Record]:
    try:
        return dialect.read(record)
    except ValueError:
        return []


def is_written_in(dialect: Dialect, sample: list[Record]) -> bool:
    if dialect.fits:
        return dialect.fits(sample)
    return any(read_leniently(dialect, record) != [record] for record in sample)


def overrules_options(dialect: Dialect, sample: list[Record], options: Mapping[str, object]) -> bool:
    """A column that the user named must stay, and a dialect that assumes something must not change the prompt."""
    if dialect.note and options.get("format") == "columns":
        return True
    named = {fold_name(path_root(name)) for name in named_columns(options)}
    asked = {fold_name(path_root(name)) for name in named_columns({**options, "response_column": ""})}
    for record in sample if named else ():
        for new in read_leniently(dialect, record):
            removed = {fold_name(column) for column in record if column not in new}
            changed = {fold_name(column) for column in record if new.get(column) != record[column]}
            if named & removed or (dialect.note and asked & changed):
                return True
    return False


def apply_dialect(table: Table, dialect: Dialect) -> Table:
    new = table.emptied()
    for number, record in zip(table.numbers, table.records, strict=True):
        try:
            rewritten = dialect.read(record)
        except ValueError as reason:
            new.reject(number, str(reason))
            continue
        new.records += rewritten
        new.numbers += [number] * len(rewritten)
    new.columns = columns_of(new.records)
    if dialect.note:
        new.notes.append(dialect.note)
    return new
