"""The pictures or clips that the trained model is to answer, each asked as the training rows were."""

import re
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import cast

from ..helpers.media.columns import MediaKind, find_media, is_embedded, kind_of_file, listed_files
from ..helpers.media.rows import from_media
from ..helpers.media.store import MEDIA_MARK, take_media
from ..helpers.reading.archives import Archive
from ..helpers.reading.cells import cell_text
from ..helpers.reading.column_finder import ColumnFinder, ShapeError, chat_columns
from ..helpers.reading.files import read_records
from ..helpers.reading.recognition import spell_template
from ..helpers.reading.rows import first_prompt
from ..helpers.reading.table import FileError, Table
from ..helpers.reading.types import NewRow, Record
from ..recipe import PredictOptions, Problem
from .collections import is_collection, table_of_media
from .media import carried_records, new_store, sample_of
from .packed import holds_packed_rows, read_parts
from .records import count_of, list_numbers
from .selection import Selection

KEY = "predict.source"
STAND_IN = "\0answer"  # A column that no file has.
INLINE_FILE = r"data:[\w/+.-]+;base64,(?:[\w+/=]|\\[/nr])*"  # As in a chat's JSON. It still has its metadata.


@lru_cache(maxsize=2)
def select_new_media(
    selection: Selection, kind: MediaKind, path: Path, options: PredictOptions, _version: Hashable
) -> tuple[Selection, list[Problem]]:
    """Raises ValueError with what is wrong with the file."""
    table, archive, carried = _read(path, options)
    found, columns = find_media(table.columns, sample_of(table))
    if found != kind:
        raise FileError(f"It holds no {kind}. Give a zip or a folder of them, or a Parquet file.")
    store, mapping = new_store(kind), _mapping(selection, table, columns) if kind == "pictures" else {}
    take, template, chat = (
        partial(take_media, store, archive),
        mapping.get("template", ""),
        mapping.get("chat", ""),
    )
    rows: dict[int, NewRow] = {}
    for number, record in zip(table.numbers, table.records, strict=True):
        cells = {name: _as_text(record.get(name), name in columns) for name in table.columns}
        rows[number] = row = NewRow(cells=cells, messages=[], note="")
        try:
            messages = from_media({**record, STAND_IN: "answer"}, take, columns, STAND_IN, template, chat)[
                "messages"
            ]
            row["messages"] = messages[:-1] if messages[-1]["role"] == "assistant" else messages
        except ValueError as error:
            row["note"] = f"Not answered: {error}."
        if carried:
            row["cells"], row["note"] = (
                carried[number - 1]["cells"],
                carried[number - 1]["note"] or row["note"],
            )
    for reason, numbers in table.broken.items():
        rows |= {number: NewRow(cells={}, messages=[], note=f"Not answered: {reason}.") for number in numbers}
    ordered, problems = dict(sorted(rows.items())), []
    if skipped := [number for number, row in ordered.items() if row["note"]]:
        message = (
            f"{path.name}: {count_of(len(skipped), table.unit)} will get a note and no answer: "
            f"{list_numbers(skipped, table.unit)}. {ordered[skipped[0]]['note']}"
        )
        problems.append(Problem("error" if len(skipped) == len(rows) else "warning", KEY, message))
    return replace(
        selection, new_rows=list(ordered.values()), new_rows_name=path.name, new_media=store.files
    ), problems


def _read(path: Path, options: PredictOptions) -> tuple[Table, Archive | None, list[NewRow]]:
    """Also the rows as they stood, if they come from a notebook."""
    if holds_packed_rows(path):
        parts = read_parts(path)
        rows = parts.get("predict", [])
        records = carried_records(rows, parts.get("media", []))
        kept = [{"cells": _as_cells(row.get("cells")), "note": str(row.get("note", ""))} for row in rows]
        columns = list(dict.fromkeys(name for record in records for name in record))
        return Table(columns, records, list(range(1, len(rows) + 1)), "row"), None, cast(list[NewRow], kept)
    if is_collection(path) or kind_of_file(path.name):
        archive = Archive(path, whole=not is_collection(path))
        return table_of_media(archive, options, evaluation=True), archive, []
    return read_records(path), None, []


def _as_cells(cells: object) -> dict[str, str]:
    return {name: str(text) for name, text in cells.items()} if isinstance(cells, dict) else {}


def _mapping(selection: Selection, table: Table, media: list[str]) -> Mapping[str, str]:
    find = ColumnFinder([column for column in table.columns if column not in media], sample_of(table))
    if chats := chat_columns(find):
        return {"chat": chats[0]}
    template = selection.train.mapping[1].get("template") if selection.train.mapping else None
    if template and "{" in template.replace("{{", ""):
        try:
            return {"template": spell_template(find, template, "")[0]}
        except ShapeError:
            raise FileError(f"It lacks a column of {template!r:.200}, the training rows' prompt.") from None
    if not template and (column := find.first("prompt")):
        return {"template": "{" + column + "}"}
    asked = Counter(first_prompt(row).replace(MEDIA_MARK, "") for row in selection.rows)
    if not (template or asked):
        raise FileError("It needs a column prompt, since the training rows' prompt cannot be seen from here.")
    return {
        "template": template or asked.most_common(1)[0][0].replace("{", "{{").replace("}", "}}") or "<image>"
    }


def _as_text(cell: object, is_media: bool) -> str:
    """The answers' file names what was embedded, and does not hold it."""
    if not is_media:
        try:
            return re.sub(INLINE_FILE, "embedded file", cell_text(cell))[:30_000]
        except ValueError:
            return ""
    files: list[Record] = [each if isinstance(each, dict) else {"path": each} for each in listed_files(cell)]
    return ", ".join("" if is_embedded(file.get("path")) else str(file.get("path") or "") for file in files)
