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
    records = add_paths(table.records, options)
    if records is not table.records:
        table = replace(table, records=records, columns=columns_of(records))
    if options.get("format") == "text":
        return table, []
    used, sample = [], varied_sample(table.records)
    for dialect in dialects:
        if is_written_in(dialect, sample) and not overrules_options(dialect, sample, options):
            table = apply_dialect(table, dialect)
            used.append(dialect)
            sample = varied_sample(table.records)
    return table, used


def rewrite_records(records: list[Record], dialect: Dialect) -> list[Record]:
    return list(chain.from_iterable(convert_each(records, dialect.read)))


def columns_of(records: list[Record]) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(records)))


def varied_sample(records: list[Record]) -> list[Record]:
    """Evenly spread records, and one for each kind of turn, since tool calls and reasoning may be rare."""
    examples: dict[tuple[str, ...], Record] = {}
    for record in records:
        for cell in record.values():
            for turn in cell if isinstance(cell, list) else ():
                if isinstance(turn, dict):
                    examples.setdefault(outline_turn(turn), record)
    return records[:: len(records) // SAMPLE_RECORDS + 1] + list(examples.values())[:SAMPLE_RECORDS]


def outline_turn(turn: Record) -> tuple[str, ...]:
    outline = (str(turn.get("role") or turn.get("from")), *turn)
    parts = turn.get("content") or turn.get("parts")
    if not isinstance(parts, list):
        return outline
    return (*outline, *{f"{part.get('type')} {list(part)}" for part in parts if isinstance(part, dict)})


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
    """A dialect that assumes something gives way to the user, who may have named the columns it would change."""
    if not dialect.note:
        return False
    asked = {fold_name(path_root(name)) for name in named_columns({**options, "response_column": ""})}
    answered = fold_name(path_root(str(options.get("response_column", ""))))
    for record in sample:
        for new in read_leniently(dialect, record):
            changed = {fold_name(column) for column in record if new.get(column) != record[column]}
            if asked & changed or answered in map(fold_name, record.keys() - new.keys()):
                return True
    return options.get("format") == "columns"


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
