"""Finding the dialects that a table is written in, and rewriting its records in the plain form."""

from collections.abc import Mapping
from dataclasses import replace

from .column_finder import fold_name
from .dialect import Dialect
from .known_dialects import DIALECTS
from .options import ReadOptions
from .paths import add_paths, named_columns, path_root
from .table import SAMPLE_RECORDS, Table, columns_of
from .types import Record


def rewrite_table(table: Table, options: ReadOptions, only_annotations: bool = False) -> Table:
    """A table with the paths that the options name as columns, and in no dialect."""
    table = with_paths(table, options.columns)
    if options.format == "text":
        return table
    sample = varied_sample(table)
    for name, dialect in DIALECTS.items():
        if only_annotations and not dialect.is_annotation:
            continue
        if is_written_in(dialect, sample) and not overrules_options(dialect, sample, options):
            table = with_paths(apply_dialect(table, dialect), options.columns)
            table.dialects += (name,)
            if dialect.order < 0:  # It has uncovered turns that the sample was not chosen by.
                sample = varied_sample(table)
            else:
                sample = [new for record in sample for new in read_leniently(dialect, record)]
    return table


def with_paths(table: Table, options: Mapping[str, object]) -> Table:
    records = add_paths(table.records, options)
    return table if records is table.records else replace(table, records=records, columns=columns_of(records))


def varied_sample(table: Table) -> list[Record]:
    """Evenly spread records, and one for each kind of turn, since tool calls and reasoning may be rare."""
    examples: dict[tuple[str, ...], Record] = {}
    for record in table.records:
        for cell in record.values():
            for turn in cell if isinstance(cell, list) else ():
                if isinstance(turn, dict) and not is_plain_turn(turn):
                    examples.setdefault(outline_turn(turn), record)
    return table.sample() + list(examples.values())[: 10 * SAMPLE_RECORDS]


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


def overrules_options(dialect: Dialect, sample: list[Record], options: ReadOptions) -> bool:
    """A column that the user named must stay, and a dialect that assumes something must not change the prompt."""
    if dialect.note and options.format == "columns":
        return True
    named = {fold_name(path_root(name)) for name in named_columns(options.columns)}
    asked = {fold_name(path_root(name)) for name in named_columns(options.columns | {"response_column": ""})}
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
        new.note("dialect_assumed", dialect.note, dialect.option)
    return new
