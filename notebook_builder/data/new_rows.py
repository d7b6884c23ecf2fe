"""The file that the trained model is to answer, as the app sees it."""

import os
import re
from dataclasses import replace
from pathlib import Path

from lora_kit.io.notes import Note
from lora_kit.io.options import FileOptions
from lora_kit.io.table import FileError
from lora_kit.kinds.answering import NewRows, read_new_rows
from lora_kit.kinds.media import MEDIA_KINDS
from lora_kit.media.store import MediaStore

from ..recipe import DataOptions, PredictOptions, Problem
from .cache import content_key, remembered
from .media import new_store
from .packed import carried_new_rows, carried_table, holds_packed_rows, read_parts
from .records import FILE_OPTIONS
from .report import DataFacts
from .selection import Selection
from .source import local_path, read_table_once

KEY = "predict.source"


def with_new_rows(facts: DataFacts, predict: PredictOptions, data: DataOptions) -> DataFacts:
    if facts.is_text:
        message = "A model that is trained on plain text continues it, and answers no rows."
        return replace(
            facts, problems=(*facts.problems, Problem("error", KEY, message, code="text_answers_no_rows"))
        )
    path, options = (
        local_path(predict.source),
        FileOptions(**{name: getattr(predict, name) for name in FILE_OPTIONS}),
    )
    selection, name = facts.selection, predict.source if data.read_in_notebook else path.name
    if data.read_in_notebook and "://" in name:
        message = "This is not a file's path. Give one such as /content/drive/MyDrive/new.csv."
        notes = [Note("not_a_path", message, level="error")]
    elif data.read_in_notebook:  # A name without rows: the notebook reads them.
        selection = replace(selection, new_rows_name=name, new_rows_arguments=options.changes())
        notes = [Note("private_file", "Only the notebook opens this file, so its rows were not checked.")]
    elif os.path.exists(path):  # noqa: PTH110 (Path.exists raises for a very long name)
        selection, notes = _select(selection, path, options)
    else:
        notes = [Note("no_such_file", "There is no such file. Check the path.", level="error")]
    problems = (*facts.problems, *(_as_problem(note, name) for note in notes))
    return replace(
        facts, selection=selection, problems=problems, paths=(*facts.paths, (KEY, path.absolute()))
    )


def _as_problem(note: Note, name: str) -> Problem:
    key = f"predict.{note.option}" if note.level == "error" and note.option in FILE_OPTIONS else KEY
    message = re.sub(rf"\bdata\.(?={'|'.join(FILE_OPTIONS)})", "predict.", note.message)
    return Problem(note.level, key, f"{name}: {message}", code=note.code, rows=note.rows)


@remembered(4, key=lambda selection, path, options: (selection, content_key(path), options))
def _select(selection: Selection, path: Path, options: FileOptions) -> tuple[Selection, list[Note]]:
    kind = MEDIA_KINDS.get(selection.train.options.kind)
    store = new_store(kind.name, selection.train.options.resolution) if kind else None
    try:
        rows, notes = _read(selection, path, options, store)
    except FileError as error:
        return selection, [error.note]
    name = path.name if rows else ""
    return replace(
        selection, new_rows=rows, new_rows_name=name, new_media=store.files if store else {}
    ), notes


def _read(selection: Selection, path: Path, options: FileOptions, store: MediaStore | None) -> NewRows:
    like = replace(selection.train, rows=selection.rows)
    if not holds_packed_rows(path):
        return read_new_rows(path, like, options, store, read_table_once)
    parts = read_parts(path)
    carried = carried_new_rows(parts)
    if not store:
        return NewRows(carried, [])
    checked, notes = read_new_rows(carried_table(parts, "predict"), like, options, store)
    pairs = zip(carried, checked, strict=False)  # None are checked where the notes hold an error.
    return NewRows(
        [old | {"messages": new["messages"], "note": old["note"] or new["note"]} for old, new in pairs], notes
    )
