"""Rows that travelled in or beside a notebook, as a data file. A visitor may bring one, so it is checked anew."""

import base64
import gzip
import io
import json
import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar, cast

from pydantic import BaseModel, JsonValue, TypeAdapter, ValidationError

from lora_kit.documents.folders import Document
from lora_kit.io.earlier_run import Prediction
from lora_kit.io.embedded_data import open_unzipped
from lora_kit.io.options import ReadOptions
from lora_kit.io.table import MAX_UNPACKED_BYTES, FileError, Table, check_unpacked_size
from lora_kit.io.types import NewRow, Record, Row, StoredValue
from lora_kit.kinds.dataset import Dataset
from lora_kit.kinds.documents import add_documents
from lora_kit.kinds.loading import load_rows
from lora_kit.kinds.split_folders import settle_test
from lora_kit.kinds.splitting import Sides, unpack_sides
from lora_kit.media.store import MEDIA_MARK

from ..recipe.file_options import FILE_OPTIONS
from .built import carried_rows, is_built
from .media import new_store
from .records import COLUMN_OPTIONS

PARTS = [option.part for option in FILE_OPTIONS.values()]
TEST_PART = "test"  # Evaluation rows that came from the training data's own file.
# As pack_rows writes it: compact JSON, whose first row has one of TRL's shapes, or is one to answer.
FIRST_ROW = r'(?:messages|prompt)":\[\{"role"|cells":\{|text":"(?:[^"\\]|\\.)*+(?:"\}|","document":|\\?\Z)'
OPENING = re.compile(
    rf'\{{"(?:earlier":\[\{{"prompt":"|(?:{"|".join(PARTS)})":\[\{{"(?:{FIRST_ROW}))'.encode()
)
DAMAGED = "damaged_notebook_rows", "These rows of a notebook are cut off or damaged. Download them again."
Checked = TypeVar("Checked")
Parts = Mapping[str, list[Record]]


class CarriedFile(BaseModel):
    name: str
    key: str
    seconds: float | None = None


class CarriedMessage(BaseModel, extra="allow"):
    content: str
    media: list[CarriedFile] = []


class CarriedNewRow(BaseModel):
    cells: dict[str, str]
    messages: list[dict[str, JsonValue]]
    note: str
    stored: dict[str, StoredValue] = {}
    tools: list[dict[str, JsonValue]] = []


class CarriedSides(BaseModel):
    held_out: list[str]
    train: list[str]


class CarriedPrediction(BaseModel):
    prompt: str
    answer: str


def read_unzipped(path: Path, limit: int = MAX_UNPACKED_BYTES) -> bytes:
    """Of a notebook or a script, the rows that it carries."""
    rows = carried_rows(path) if is_built(path) else path
    with open_unzipped(rows) if isinstance(rows, Path) else gzip.open(io.BytesIO(rows or b"")) as file:
        return file.read(limit)


def holds_packed_rows(path: Path) -> bool:
    try:
        return path.is_file() and bool(OPENING.match(read_unzipped(path, 20_000)))
    except (EOFError, OSError, zlib.error):
        return False


def read_parts(path: Path) -> dict[str, list[Record]]:
    """Raises FileError."""
    try:
        check_unpacked_size(len(content := read_unzipped(path, MAX_UNPACKED_BYTES + 1)))
        parts = json.loads(content)
        return {
            part: [dict(row) for row in parts[part]] for part in (*PARTS, TEST_PART, "media") if part in parts
        }
    except FileError:
        raise
    except (EOFError, OSError, RecursionError, TypeError, ValueError, zlib.error):
        raise FileError(*DAMAGED) from None


def load_packed(path: Path, options: ReadOptions) -> Dataset:
    """The recipe's columns and template have been applied to these rows already."""
    options = replace(options, inherited=(), **{name: getattr(ReadOptions, name) for name in COLUMN_OPTIONS})
    try:
        parts = read_parts(path)
        if options.evaluation:
            return _load_part(parts, "evaluation" if parts.get("evaluation") else TEST_PART, options)
        dataset = _load_part(parts, "train", options)
        for sides in _validated(list[CarriedSides], parts.get("more", [])):
            dataset.sides |= unpack_sides(Sides(held_out=sides.held_out, train=sides.train))
        if parts.get(TEST_PART) and options.max_test_rows != 0:
            dataset.test = _load_part(parts, TEST_PART, replace(options, evaluation=True))
            settle_test(dataset)
    except FileError as error:
        return Dataset(path.name, options, notes=[error.note])
    return dataset


def _load_part(parts: Parts, part: str, options: ReadOptions) -> Dataset:
    if not (rows := parts.get(part)):
        key = "data.eval_source" if options.evaluation else "data.source"
        raise FileError("notebook_lacks_rows", f"It holds a notebook's rows, but none for {key}.")
    if documents := _documents_of(rows):
        add_documents(dataset := Dataset(part, options), documents)
        return dataset
    return load_rows(carried_table(parts, part), media=new_store, quiet=True, **vars(options))


def _documents_of(records: Sequence[Record]) -> list[Document]:
    """Empty unless the records are passages."""
    documents: dict[str, list[Row]] = {}
    for record in records:
        text, name, section = (record.get(part) for part in ("text", "document", "section"))
        if not (isinstance(text, str) and isinstance(name, str) and isinstance(section, str)):
            return []
        documents.setdefault(name, []).append({"text": text, "document": name, "section": section})
    return [Document(*each) for each in documents.items()]


def carried_table(parts: Parts, part: str) -> Table:
    """With any images or audio embedded in the records. Raises FileError."""
    if "media" not in parts:
        return Table.of(parts.get(part, []))
    try:
        contents = {each["key"]: base64.b64decode(str(each["base64"])) for each in parts["media"]}
        chats = TypeAdapter(list[list[CarriedMessage]]).validate_python(
            [row["messages"] for row in parts[part]]
        )
        return Table.of([_with_files(chat, contents) for chat in chats])
    except (KeyError, TypeError, ValidationError, ValueError):
        raise FileError(*DAMAGED) from None


def _with_files(chat: list[CarriedMessage], contents: Mapping[object, bytes]) -> Record:
    listed = [each for turn in chat for each in turn.media]
    files = [{"path": each.name, "bytes": contents[each.key]} for each in listed]
    if listed and listed[0].seconds is not None:
        return {"audio": files[0], "transcription": chat[-1].content}
    turns = [turn.model_dump(exclude={"media"}) for turn in chat]
    for turn in turns:
        first, *rest = turn["content"].split(MEDIA_MARK)
        pieces = [part for text in rest for part in ({"type": "image", "image": files.pop(0)}, text)]
        turn["content"] = [first, *pieces]
    return {"messages": turns}


def _validated(kind: type[Checked], records: object) -> Checked:
    try:
        return TypeAdapter(kind).validate_python(records)
    except ValidationError:
        raise FileError(*DAMAGED) from None


def carried_predictions(parts: Parts) -> list[Prediction]:
    """Those of the earlier run. Raises FileError."""
    found = _validated(list[CarriedPrediction], parts.get("earlier"))
    return [Prediction(prompt=each.prompt, answer=each.answer) for each in found]


def carried_new_rows(parts: Parts) -> list[NewRow]:
    """The rows to answer, whose prompts are made already. Raises FileError."""
    try:
        rows = TypeAdapter(list[CarriedNewRow]).validate_python(parts.get("predict"))
    except ValidationError:
        raise FileError(
            "notebook_lacks_rows", "It holds a notebook's rows, but no whole ones to answer."
        ) from None
    return [cast(NewRow, row.model_dump(exclude_unset=True)) for row in rows]
