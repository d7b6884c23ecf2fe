"""The images or audio that the trained model is to answer, each asked as the training rows were."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..io.archives import Archive
from ..io.column_finder import ColumnFinder, ShapeError, chat_columns
from ..io.new_rows import ANSWER_STAND_IN, NumberedRow, in_file_order, to_new_row
from ..io.recognition import spell_template
from ..io.rows import first_prompt
from ..io.table import FileError, Table
from ..io.types import Record, Row
from .columns import MediaKind, find_media, is_embedded, listed_files
from .rows import from_media
from .store import MEDIA_MARK, MediaStore
from .subtitles import time_columns
from .taking import Taker

INLINE_FILE = re.compile(r"data:[\w/+.-]+;base64,(?:[\w+/=]|\\[/nr])*")  # Also as JSON escapes it.


def media_to_answer(
    table: Table,
    archive: Archive | None,
    kind: MediaKind,
    store: MediaStore,
    template: str,
    train_rows: Sequence[Row],
) -> list[NumberedRow]:
    """`template` made the training rows' prompt, if one did. Raises DataError."""
    found, columns = find_media(table)
    if found != kind:
        raise FileError(
            "no_media", f"It holds no {kind} files. Give a zip or a folder of them, or a Parquet file."
        )
    find = ColumnFinder([column for column in table.columns if column not in columns], table.sample())
    asking = image_prompt(find, template, train_rows) if kind == "image" else {}
    take, times = Taker(store, archive, table, columns), time_columns(find.columns) if kind == "audio" else []

    def ask(record: Record) -> Row:
        answered = {**record, ANSWER_STAND_IN: "answer"}
        messages = from_media(answered, take, columns, ANSWER_STAND_IN, times=times, **asking)["messages"]
        return {"prompt": messages[:-1] if messages[-1]["role"] == "assistant" else messages}

    rows = []
    for record in table.records:
        names = {column: names_of_files(record.get(column)) for column in columns}
        shown = {column: without_embedded(record.get(column)) for column in table.columns} | names
        rows.append(to_new_row(record, table, ask, shown))
    unread = {
        number: {column: without_embedded(cell) for column, cell in record.items()}
        for number, record in table.unread.items()
    }
    return in_file_order(replace(table, unread=unread), rows)


def without_embedded(cell: object) -> object:
    """A file that is written into a cell still has its metadata, and no spreadsheet could show it."""
    if isinstance(cell, dict):
        return {key: without_embedded(item) for key, item in cell.items()}
    if isinstance(cell, list):
        return list(map(without_embedded, cell))
    if isinstance(cell, str) and INLINE_FILE.search(cell):
        return INLINE_FILE.sub("embedded file", cell)
    return "embedded file" if isinstance(cell, bytes) else cell


def image_prompt(find: ColumnFinder, template: str, train_rows: Sequence[Row]) -> Mapping[str, str]:
    """The `chat` or the `template` that from_media takes."""
    if chats := chat_columns(find):
        return {"chat": chats[0]}
    if "{" in template.replace("{{", ""):
        try:
            return {"template": spell_template(find, template, "")[0]}
        except ShapeError:
            raise FileError(
                "prompt_columns_missing",
                f"It lacks a column of {template!r:.200}, the training rows' prompt.",
            ) from None
    if template:
        return {"template": template}
    if column := find.first("prompt"):
        return {"template": "{" + column + "}"}
    asked = Counter(first_prompt(row).replace(MEDIA_MARK, "") for row in train_rows)
    if not asked:
        raise FileError(
            "prompt_columns_missing",
            "It needs a column prompt, since the training rows' prompt cannot be seen from here.",
        )
    return {"template": asked.most_common(1)[0][0].replace("{", "{{").replace("}", "}}") or "<image>"}


def names_of_files(cell: object) -> str:
    """The answers' file names what was embedded, and does not hold it."""
    files: list[Record] = [each if isinstance(each, dict) else {"path": each} for each in listed_files(cell)]
    return ", ".join("" if is_embedded(file.get("path")) else str(file.get("path") or "") for file in files)
