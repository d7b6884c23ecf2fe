"""Which columns of a table hold its images or audio, and which the text that goes with them."""

import re
from collections import Counter
from typing import Literal

from ..io.answer_kinds import parse_json
from ..io.cells import cell_text
from ..io.column_finder import ColumnFinder, ShapeError, chat_columns, fold_name, list_columns
from ..io.labelled_columns import find_flags, holds_answers, several_columns
from ..io.options import ReadOptions
from ..io.recognition import note_nested_answers, spell_template
from ..io.table import Table
from ..io.unused_columns import warn_of_rejected
from .subtitles import time_columns

MediaKind = Literal["image", "audio"]

IMAGE_NAME = re.compile(r"(?i)\.(jpe?g|jfif|png|webp|hei[cf]|avif|gif|bmp|tiff?)(\?\S*)?\s*$|^data:image/")
AUDIO_NAME = re.compile(
    r"(?i)\.(wav|flac|mp3|og[ga]|opus|aiff?|m4[ab]|aac|caf|web[am]|wma|amr)(\?\S*)?\s*$|^data:audio/"
)
AUDIO_OPENING = re.compile(rb"RIFF....WAVE|FORM|fLaC|OggS|ID3|....ftypM4[AB]|\xff[\xe0-\xff]", re.DOTALL)
IMAGE_PARTS = ("image", "image_url", "input_image")
ANSWER_NAMES = "transcription transcript sentence caption ground_truth description"
PROMPTS = {
    "label": "What does this image show? Answer with its label.",
    "json": "Read this image, and give its fields as JSON.",
    "text": "Write the text that goes with this image.",
}
WITHOUT_ANSWERS = {
    "image": "Add a metadata.csv with the columns file_name and answer, or put the files in a folder for each label.",
    "audio": "Add a metadata.csv with the columns file_name and transcription, or a .txt or .srt file beside each "
    "recording. A folder's name is no transcript.",
}


def listed_files(cell: object) -> list[object]:
    """A cell may hold one file, or a list of them, also as JSON."""
    if isinstance(cell, str) and cell.startswith("["):
        cell = parse_json(cell) or cell
    return [each for each in (cell if isinstance(cell, list) else [cell]) if each not in (None, "", {})]


def kind_of_file(file: object) -> MediaKind | None:
    if isinstance(file, dict) and isinstance(content := file.get("bytes"), bytes):
        clip = AUDIO_OPENING.match(content) or AUDIO_NAME.search(str(file.get("path")))
        return "audio" if clip else "image"
    name = file.get("path") or file.get("url") if isinstance(file, dict) else file
    name = name[:30] + name[30:][-2000:] if isinstance(name, str) else ""
    return "image" if IMAGE_NAME.search(name) else "audio" if AUDIO_NAME.search(name) else None


def is_embedded(file: object) -> bool:
    if isinstance(file, dict):
        return isinstance(file.get("bytes"), bytes) or str(file.get("url")).startswith("data:")
    return isinstance(file, str) and file.startswith("data:")


def file_of_part(part: object) -> object:
    """What a message's image part holds or names. "" if it only marks a place, and None for any other part."""
    if not isinstance(part, dict) or (part.get("type") or next(iter(part), "")) not in IMAGE_PARTS:
        return None
    if isinstance(source := part.get("source"), dict):
        return source.get("url") or f"data:image/any;base64,{source.get('data')}"
    return next(filter(None, map(part.get, ("image", "image_url", "url", "path"))), "")


def files_in_chat(turns: object) -> list[object]:
    contents = (turn.get("content") for turn in listed_files(turns) if isinstance(turn, dict))
    parts = (part for content in contents if isinstance(content, list) for part in content)
    return list(filter(None, map(file_of_part, parts)))


def find_media(
    table: Table, media_column: str = "auto", embedded: bool = False
) -> tuple[MediaKind | None, list[str]]:
    """The kind, and the columns that hold it. With `embedded`, a file that is only named does not count."""
    find, columns = ColumnFinder(table.columns, table.sample()), table.columns
    if media_column == "none":
        return None, []
    if media_column != "auto":
        columns = [find.spelled(name.strip(), "media_column") for name in media_column.split(",")]
        embedded = False
    found: dict[str, tuple[int, MediaKind]] = {}
    for column in columns:
        files = [file for cell in find.values(column) for file in listed_files(cell)]
        kinds = Counter(filter(None, map(kind_of_file, files)))
        if kinds and (2 * kinds.total() > len(files) or media_column != "auto"):
            rank = (
                0 if any(map(is_embedded, files)) else 1 if re.search("filenames?$", fold_name(column)) else 2
            )
            found[column] = 0 if media_column != "auto" else rank, kinds.most_common(1)[0][0]
    best = min(found.values(), default=None)
    if best and not (embedded and best[0]):
        return best[1], [column for column in found if found[column] == best]
    if media_column != "auto" and not set(columns) & set(chat_columns(find)):
        raise ShapeError(
            "no_media_in_column", f"{list_columns(columns)} holds no images or audio.", "media_column"
        )
    inline = [
        file for column in find.usual("chat") for cell in find.values(column) for file in files_in_chat(cell)
    ]
    return "image" if any(map(is_embedded, inline)) or (inline and not embedded) else None, []


def _holds_names(find: ColumnFinder, column: str, media: list[str]) -> bool:
    """Whether each cell is its row's file name without the ending."""
    names = ((cell_text(each.get(column)), each.get(media[0])) for each in find.sample)
    return bool(media) and all(
        isinstance(file, str) and file.rpartition(".")[0].endswith(cell) for cell, file in names
    )


def _find_answers(find: ColumnFinder, kind: MediaKind, media: list[str], taken: list[str]) -> list[str]:
    """The column of the answers, or for images one of 0 and 1 for each label."""
    spare = [column for column in find.columns if column not in taken and find.values(column)]
    spare = [column for column in spare if not is_embedded(find.values(column)[0])]
    own = [c for name in ANSWER_NAMES.split() for c in spare if fold_name(c) == fold_name(name)]
    answers, texts, labels = (find.usual(part, besides=taken) for part in ("response", "text", "outcome"))
    usual = (
        [*own, *texts, *answers, *chat_columns(find), *labels]
        if kind == "audio"
        else [*answers, *own, *texts, *labels]
    )
    if usual := [column for column in usual if column in spare]:
        return usual[:1]
    if kind == "image" and (flags := find_flags(find, spare)):
        return flags
    likely = [column for column in spare if holds_answers(find, column, words=kind == "audio")]
    if not (likely := [column for column in likely if not _holds_names(find, column, media)]):
        message = f"Nothing says what to answer. The columns are {list_columns([*media, *find.columns])}."
        raise ShapeError("media_without_answers", f"{message} {WITHOUT_ANSWERS[kind]}", "response_column")
    return [find.only(likely, "response_column")]


def recognise_media(
    find: ColumnFinder, kind: MediaKind, media: list[str], options: ReadOptions
) -> dict[str, object]:
    """The keyword arguments of from_media. `find` lacks `media`, the columns of the files. Raises ShapeError."""
    prompt_template = options.prompt_template
    named = several_columns(find, options.response_column, "response_column")
    if kind == "audio":
        times = time_columns(find.columns)
        response = (named or _find_answers(find, kind, media, times))[0]
        if find.holds_chats(response):
            message = f"{response!r} holds conversations. The last answer of each is taken as its transcript."
            find.note("transcripts_from_chats", message, "response_column", "warning")
        return {"media": media[:1], "response": response} | ({"times": times} if times else {})
    if chats := [column for column in chat_columns(find) if named in ([], [column])]:
        return {"media": media, "chat": chats[0]}
    prompt = options.prompt_column and find.spelled(options.prompt_column, "prompt_column")
    prompt = prompt or find.first("prompt", named)
    response, *more = named or _find_answers(find, kind, media, [prompt])
    note_nested_answers(find, response)
    warn_of_rejected(find, [prompt, response])
    if re.search(r"\{[^{}]+\}", re.sub(r"\{\{|\}\}", "", prompt_template)):
        prompt_template = spell_template(find, prompt_template, response)[0]
    answers = [cell_text(cell) for cell in find.values(response)]
    repeated = more or response in find.usual("outcome") or 2 * len(set(answers)) <= len(answers)
    usual_prompt = PROMPTS["json" if any(map(parse_json, answers[:3])) else "label" if repeated else "text"]
    template = prompt_template or ("{" + prompt + "}" if prompt else usual_prompt)
    return {"media": media, "template": template} | (
        {"flags": [response, *more]} if more else {"response": response}
    )
