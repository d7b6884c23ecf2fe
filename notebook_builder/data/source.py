"""From the data options to a Source: a file, a Hub data set, or a path that only the notebook opens."""

import gc
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ..catalog.recent import Recent
from ..helpers.reading.files import FileError, Table, read_records
from ..recipe import DataOptions, Fix
from .hub import load_hub_source, parse_hub_address
from .records import (
    CHATS_OR_TEXT,
    SHAPE_OPTIONS,
    DataNeeds,
    Progress,
    Source,
    option_named_in,
    with_mapping,
    with_rows,
)

__all__ = ["Source", "load_source"]

FILE_ENDING = re.compile(r"(?i)\.(csv|tsv|tab|txt|md|json|jsonl|ndjson|xls[xm]?|ods|parquet|gz|zip)$")

_tables: Recent[Table | FileError] = Recent(4)
_sources: Recent[Source] = Recent(6)
_unread: Recent[Source] = Recent(32)


def load_source(
    options: DataOptions,
    needs: DataNeeds = CHATS_OR_TEXT,
    *,
    evaluation: bool = False,
    progress: Progress | None = None,
) -> Source:
    """The training data, or the evaluation data. Whatever is wrong with it is in `problems`."""
    key, place = ("data.eval_source", options.eval_source) if evaluation else ("data.source", options.source)
    if options.read_in_notebook:
        return _unread.get(("private", key, place), lambda: _private(place, key))
    path = Path(os.path.expanduser(place))  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    try:
        status = path.stat() if place else None
    except (OSError, ValueError):
        status = None
    if status:
        version = (
            path.absolute(),
            status.st_size,
            status.st_mtime_ns,
            options.sheet,
            options.encoding,
            options.delimiter,
        )
        choices = tuple(getattr(options, name) for name in SHAPE_OPTIONS)

        def load() -> Source:
            with _without_collector():
                return _from_table(
                    _tables.get(version, lambda: _read(path, options, progress)), path, key, options, needs
                )

        return _sources.get((key, version, choices, needs), load)
    if address := parse_hub_address(place, bare_id=not FILE_ENDING.search(place)):
        return load_hub_source(address, options, needs, evaluation)
    return _unread.get(("missing", key, place), lambda: _missing(place, key))


@contextmanager
def _without_collector() -> Iterator[None]:
    """Rows hold no cycles, and looking for some again and again takes as long as reading them."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _private(place: str, key: str) -> Source:
    source = Source("private", place, key)
    if "://" in place or parse_hub_address(place, bare_id=not FILE_ENDING.search(place)):
        message = (
            "This is not a file's path. Give one such as /content/drive/MyDrive/rows.csv, "
            "or turn data.read_in_notebook off."
        )
        return source.noting(
            "error", message, "", Fix("Turn off Private file", {"data.read_in_notebook": False})
        )
    return source.noting(
        "notice", "Only the notebook opens this file, so its rows and lengths were not checked."
    )


def _missing(place: str, key: str) -> Source:
    source = Source("file", place, key)
    if "://" in place:
        return source.noting(
            "error",
            "Of web addresses, only a Hub data set's page can be used. Download the file and give that.",
        )
    if FILE_ENDING.search(place) or re.search(r"^[/~.]|\\|/.*/", place):
        return source.noting(
            "error",
            "There is no such file. Check the path. If only the notebook has it, set data.read_in_notebook.",
        )
    return source.noting("error", "This is neither a file nor a Hub id, which has the form owner/name.")


def _read(path: Path, options: DataOptions, progress: Progress | None) -> Table | FileError:
    try:
        return read_records(
            path,
            sheet=options.sheet,
            encoding=options.encoding,
            delimiter=options.delimiter,
            progress=progress,
        )
    except FileError as error:
        return FileError(str(error), error.option)  # Without the traceback, which holds the file's content.


def _from_table(
    table: Table | FileError, path: Path, key: str, options: DataOptions, needs: DataNeeds
) -> Source:
    source = Source("file", path.name or str(path), key)
    if isinstance(table, FileError):
        if table.option == "source":
            return source.noting("error", str(table))
        option = f"data.{table.option}"
        default = DataOptions.options()[table.option].default
        unaided = Fix(f"Find the {table.option} unaided", {option: default})
        fixes = [] if getattr(options, table.option) == default else [unaided]
        return source.noting("error", str(table), option, *fixes)

    source = replace(source, columns=tuple(table.columns), unit=table.unit)
    for note in table.notes:
        option = option_named_in(note)
        sheets = table.sheets if option == "data.sheet" else []
        source = source.noting(
            "notice", note, option, *(Fix(f"Read the sheet {name}", {option: name}) for name in sheets)
        )
    if table.records:
        source = with_mapping(source, table.records, options, needs)
    source = with_rows(source, table.records, table.numbers, table.broken)
    return replace(source, total=len(source.rows) if source.mapping else None)
