"""From a record with images or audio to a row: a conversation whose messages carry them."""

import re
from collections.abc import Callable, Sequence

from ..io.cells import cell_text, fill_template, parse_nested, without_nulls
from ..io.messages import to_messages
from ..io.table import without_error_cells
from ..io.types import Media, Record, Row
from .columns import file_of_part, listed_files
from .store import MEDIA_MARK

FOLDER = "\0folder"  # In a record from an archive: where the table is that names its files.
Take = Callable[[object, str], Media]


def from_media(
    record: Record, take: Take, media: Sequence[str], response: str = "", template: str = "", chat: str = ""
) -> Row:
    """Raises ValueError with the reason to leave the record out."""
    files = [file for column in media for file in listed_files(record.get(column))]
    if chat:
        turns = parse_nested(without_nulls(record.get(chat)), "the messages")
    elif not files:
        raise ValueError("it names no file")
    elif len(files) > 1 and not template:
        raise ValueError("it names several clips")
    else:
        fixed = not re.search(r"\{[^{}]+\}", re.sub(r"\{\{|\}\}", "", template))
        prompt = re.sub(r"([{}])\1", r"\1", template) if fixed else fill_template(record, template)
        answer = cell_text(without_error_cells(record, [response]).get(response)).strip()
        turns = [{"role": "user", "content": prompt or "<image>"}, {"role": "assistant", "content": answer}]
    marked, files = mark_files(turns if isinstance(turns, list) else [], files)
    messages, waiting = to_messages(marked, record.get("system") if chat else None), iter(files)
    if len(files) > (marks := sum(message["content"].count(MEDIA_MARK) for message in messages)):
        first = next((message for message in messages if message["role"] == "user"), None)
        if marks or not first:
            raise ValueError("it has more images than places for them")
        first["content"] = MEDIA_MARK * len(files) + first["content"]
    for message in messages:
        if count := message["content"].count(MEDIA_MARK):
            if message["role"] != "user":
                raise ValueError("an image is in a message that is not the user's")
            message["media"] = [take(next(waiting), str(record.get(FOLDER, ""))) for _ in range(count)]
    return {"messages": messages}


def mark_files(turns: list[object], listed: list[object]) -> tuple[list[object], list[object]]:
    """The turns with a mark for each image part or <image> tag, and all the files in the order of the marks."""
    files: list[object] = []
    waiting = list(listed)

    def mark(file: object = "") -> str:
        if not (file or waiting):
            raise ValueError("it has more places for images than images")
        files.append(file or waiting.pop(0))
        if file in waiting:  # It is named in both places.
            waiting.remove(file)
        return MEDIA_MARK

    def rewrite(part: object) -> object:
        if (file := file_of_part(part)) is not None:
            return mark(file)
        text = part.get("text") if isinstance(part, dict) else part
        if not isinstance(text, str):
            return part
        text = text.replace(MEDIA_MARK, "")
        return re.sub(r"<image>\n?", lambda _: mark(), text) if listed else text

    marked: list[object] = []
    for turn in turns:
        if isinstance(turn, dict) and (key := next((k for k in ("content", "value") if k in turn), "")):
            content = turn[key]
            turn = {
                **turn,
                key: list(map(rewrite, content)) if isinstance(content, list) else rewrite(content),
            }
        marked.append(turn)
    return marked, files + waiting
