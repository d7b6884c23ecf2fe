"""From a record with images or audio to a row: a conversation whose messages carry them."""

import re
from collections.abc import Callable, Sequence

from ..io.answer_kinds import parse_json
from ..io.cells import cell_text, fill_template, flagged_labels, parse_nested, without_nulls
from ..io.collection import FOLDER
from ..io.dialect import object_in, objects_in
from ..io.messages import to_messages
from ..io.table import without_error_cells
from ..io.targets import join_labels
from ..io.types import Media, Record, Row
from .columns import file_of_part, is_embedded, listed_files
from .store import MEDIA_MARK, media_of
from .subtitles import span_of

Take = Callable[[object, str, tuple[float, float] | None], Media]
# Quick speech has 20 characters a second. The rest is room for a short clip.
MAX_CHARACTERS_A_SECOND, SPARE_CHARACTERS = 35, 40


def transcript_in(cell: object) -> str:
    """A cell's text, the text inside its JSON, or the last answer of its conversation."""
    value = parse_json(cell) or cell if isinstance(cell, str) else cell
    if turns := objects_in(value):
        value = to_messages(turns)[-1]["content"] if turns[0].keys() & {"role", "from"} else value
    inside = (object_in(value).get(key) for key in ("text", "transcript", "transcription", "sentence"))
    value = next((each for each in inside if isinstance(each, str)), value)
    if isinstance(value, dict | list):
        raise ValueError(
            "the transcript is JSON with no text field (data.response_column takes a path into it)"
        )
    return cell_text(value)


def _answer_of(record: Record, response: str, flags: Sequence[str], is_audio: bool) -> str:
    if flags:
        labels = flagged_labels(record, flags)
        return "" if labels is None else join_labels(labels) or "[]"
    cell = without_error_cells(record, [response]).get(response)
    return (transcript_in(cell) if is_audio else cell_text(cell)).strip()


def from_media(
    record: Record,
    take: Take,
    media: Sequence[str],
    response: str = "",
    template: str = "",
    chat: str = "",
    flags: Sequence[str] = (),
    times: Sequence[str] = (),
) -> Row:
    """`times` are the columns of a clip's start and end. Raises ValueError with the reason to leave the record out."""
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
        answer = _answer_of(record, response, flags, is_audio=not template)
        turns = [{"role": "user", "content": prompt or "<image>"}, {"role": "assistant", "content": answer}]
    marked, files = mark_files(turns if isinstance(turns, list) else [], files)
    messages, waiting = to_messages(marked, record.get("system") if chat else None), iter(files)
    if len(files) > (marks := sum(message["content"].count(MEDIA_MARK) for message in messages)):
        first = next((message for message in messages if message["role"] == "user"), None)
        if marks or not first:
            raise ValueError("it has more images than places for them")
        first["content"] = MEDIA_MARK * len(files) + first["content"]
    folder = str(record.get(FOLDER, ""))
    # An embedded clip is cut already.
    span = span_of(record, *times) if times and not is_embedded(files[0]) else None
    for message in messages:
        if count := message["content"].count(MEDIA_MARK):
            if message["role"] != "user":
                raise ValueError("an image is in a message that is not the user's")
            message["media"] = [take(next(waiting), folder, span) for _ in range(count)]
    for clip in (each for each in media_of(messages) if "seconds" in each):
        if len(messages[-1]["content"]) > SPARE_CHARACTERS + MAX_CHARACTERS_A_SECOND * clip["seconds"]:
            raise ValueError(
                f"{clip['name']!r} lasts {clip['seconds']:g} seconds, too short for its transcript"
            )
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
