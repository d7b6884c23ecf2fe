"""The app's reading of the file that the trained model is to answer, and what it has to say of it."""

import os
import re
from collections.abc import Hashable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from lora_kit.io import shapes
from lora_kit.io.new_rows import NumberedRow, rows_to_answer
from lora_kit.io.table import FileError, Table
from lora_kit.media.columns import MediaKind

from ..recipe import DataOptions, PredictOptions, Problem
from .carried_rows import carried_new_rows
from .collections import version_of_folder
from .new_media import read_media_to_answer
from .packed import holds_packed_rows
from .records import count_of, list_numbers
from .report import DataFacts, Selection
from .source import read_table

KEY = "predict.source"
Selected = tuple[Selection, list[Problem]]


class _ReadTable:
    """Hashed by the table's identity, so that it can key a cache."""

    def __init__(self, table: Table) -> None:
        self.table = table

    def __hash__(self) -> int:
        return id(self.table)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ReadTable) and other.table is self.table


def with_new_rows(data: DataFacts, options: PredictOptions, columns: DataOptions) -> DataFacts:
    if data.is_text:
        return _refused(data, "A model that is trained on plain text continues it, and answers no rows.")
    path = Path(os.path.expanduser(options.source))  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    data = replace(data, paths=(*data.paths, (KEY, path.absolute())))
    if columns.read_in_notebook:
        return _with_private_file(data, options.source)
    try:
        selection, problems = _select(data, path, options, columns)
    except OSError:
        return _refused(data, f"{path.name}: There is no such file. Check the path.")
    except ValueError as error:
        option = error.option if isinstance(error, FileError) else ""
        key = f"predict.{option}" if option in PredictOptions.options() else KEY
        return _refused(data, f"{path.name}: {_for_this_file(str(error))}", key)
    return replace(data, selection=selection, problems=(*data.problems, *problems))


def _with_private_file(data: DataFacts, place: str) -> DataFacts:
    """A name without rows: the notebook reads them."""
    if "://" in place:
        return _refused(data, "This is not a file's path. Give one such as /content/drive/MyDrive/new.csv.")
    notice = Problem(
        "notice", KEY, f"{place}: Only the notebook opens this file, so its rows were not checked."
    )
    selection = replace(data.selection, new_rows_name=place)
    return replace(data, selection=selection, problems=(*data.problems, notice))


def _refused(data: DataFacts, message: str, key: str = KEY) -> DataFacts:
    return replace(data, problems=(*data.problems, Problem("error", key, message)))


def _for_this_file(message: str) -> str:
    return re.sub(r"\bdata\.(?=sheet|encoding|delimiter|header_row)", "predict.", message)


def _select(data: DataFacts, path: Path, options: PredictOptions, columns: DataOptions) -> Selected:
    if data.media:
        version = version_of_folder(path) if path.is_dir() else path.stat().st_mtime_ns
        return _select_media(
            data.selection, "pictures" if data.media.layout else "clips", path, options, version
        )
    if holds_packed_rows(path):
        return replace(data.selection, new_rows=carried_new_rows(path), new_rows_name=path.name), []
    _, table = read_table(options)
    if isinstance(table, FileError):
        raise FileError(str(table), table.option)  # A copy: the cached one must gather no traceback.
    return _select_text(
        data.selection, _ReadTable(table), path.name, columns.prompt_column, columns.prompt_template
    )


@lru_cache(maxsize=4)
def _select_text(
    selection: Selection, read: _ReadTable, name: str, prompt_column: str, prompt_template: str
) -> Selected:
    mapping = selection.train.mapping
    trained = (getattr(shapes, mapping[0]), mapping[1]) if mapping else None
    options = {"prompt_column": prompt_column, "prompt_template": prompt_template}
    return _selected(selection, read.table, rows_to_answer(read.table, trained, options), name)


@lru_cache(maxsize=2)
def _select_media(
    selection: Selection, kind: MediaKind, path: Path, options: PredictOptions, _version: Hashable
) -> Selected:
    table, rows, files = read_media_to_answer(selection, kind, path, options)
    return _selected(replace(selection, new_media=files), table, rows, path.name)


def _selected(selection: Selection, table: Table, rows: list[NumberedRow], name: str) -> Selected:
    problems = [Problem("notice", KEY, f"{name}: {_for_this_file(note)}") for note in table.notes]
    problems += [Problem("warning", KEY, f"{name}: {_for_this_file(note)}") for note in table.warnings]
    if skipped := [(number, row["note"]) for number, row in rows if row["note"]]:
        count = count_of(len(skipped), table.unit)
        where = list_numbers([number for number, _ in skipped], table.unit)
        message = f"{name}: {count} will get a note and no answer: {where}. {skipped[0][1]}"
        problems.append(Problem("error" if len(skipped) == len(rows) else "warning", KEY, message))
    return replace(selection, new_rows=[row for _, row in rows], new_rows_name=name), problems
