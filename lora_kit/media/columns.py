"""Which columns of a table hold its images or audio, and which the text that goes with them."""

import re
from collections import Counter
from typing import Literal

from ..io.answer_kinds import parse_json
from ..io.cells import cell_text
from ..io.column_finder import ColumnFinder, ShapeError, chat_columns, fold_name, list_columns
from ..io.options import ReadOptions
from ..io.recognition import spell_template
from ..io.table import Table

MediaKind = Literal["image", "audio"]

IMAGE_NAME = re.compile(r"(?i)\.(jpe?g|jfif|png|webp|hei[cf]|avif|gif|bmp|tiff?)(\?\S*)?\s*$|^data:image/")
AUDIO_NAME = re.compile(r"(?i)\.(wav|flac|mp3|og[ga]|opus|aiff?|m4a|aac|wma|amr)(\?\S*)?\s*$|^data:audio/")
AUDIO_OPENING = re.compile(rb"RIFF....WAVE|FORM|fLaC|OggS|ID3|\xff[\xe0-\xff]", re.DOTALL)
IMAGE_PARTS = ("image", "image_url", "input_image")
ANSWER_NAMES = "transcription transcript sentence caption ground_truth description"
PROMPTS = {
    "label": "What does this image show? Answer with its label.",
    "json": "Read this image, and give its fields as JSON.",
    "text": "Write the text that goes with this image.",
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


def recognise_media(
    table: Table, kind: MediaKind, media: list[str], options: ReadOptions
) -> dict[str, object]:
    """The keyword arguments of from_media. `media` holds the columns of the files. Raises ShapeError."""
    find = ColumnFinder([column for column in table.columns if column not in media], table.sample())
    prompt_template = options.prompt_template
    response = options.response_column and find.spelled(options.response_column, "response_column")
    if kind == "image" and (chats := [c for c in chat_columns(find) if response in ("", c)]):
        return {"media": media, "chat": chats[0]}
    prompt = options.prompt_column and find.spelled(options.prompt_column, "prompt_column")
    prompt = "" if kind == "audio" else prompt or find.first("prompt", [response])
    if not response:
        texts = [
            c
            for c in find.columns
            if c != prompt and any(cell_text(v) for v in find.values(c)[:1] if not is_embedded(v))
        ]
        own = [c for name in ANSWER_NAMES.split() for c in texts if fold_name(c) == fold_name(name)]
        usual = [
            find.usual("response", besides=[prompt]),
            own,
            find.usual("text", "outcome", besides=[prompt]),
        ]
        usual = [own, *usual] if kind == "audio" else usual
        if not (found := next(filter(None, [*(names[:1] for names in usual), texts]), [])):
            raise ShapeError(
                "media_without_answers",
                "Nothing says what to answer. Add a metadata.csv with the columns file_name and "
                f"{'transcription' if kind == 'clips' else 'answer'}, or put the files in a folder for each label.",
            )
        response = find.only(found, "response_column")
    if kind == "audio":
        return {"media": media[:1], "response": response}
    if re.search(r"\{[^{}]+\}", re.sub(r"\{\{|\}\}", "", prompt_template)):
        prompt_template = spell_template(find, prompt_template, response)[0]
    answers = [cell_text(cell) for cell in find.values(response)]
    repeated = response in find.usual("outcome") or 2 * len(set(answers)) <= len(answers)
    usual_prompt = PROMPTS["json" if any(map(parse_json, answers[:3])) else "label" if repeated else "text"]
    template = prompt_template or ("{" + prompt + "}" if prompt else usual_prompt)
    return {"media": media, "template": template, "response": response}
