"""A table with pictures or clips as a Source. Each file is decoded here, so that a broken one is named early."""

import base64
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count

from pydantic import BaseModel, TypeAdapter, ValidationError

from lora_kit.io.archives import Archive
from lora_kit.io.column_finder import ShapeError
from lora_kit.io.rewriting import with_paths
from lora_kit.io.table import FileError, Table
from lora_kit.io.types import Media, Record, Row
from lora_kit.media.columns import MediaKind, find_media, kind_of_file, recognise_media
from lora_kit.media.rows import Take, from_media
from lora_kit.media.store import MEDIA_MARK, MediaStore, media_of, take_media
from lora_kit.media.tables import some_names
from lora_kit.tokens.image_encoder import in_parts

from ..recipe import DataOptions
from .clip_metadata import strip_clip
from .picture_metadata import strip_picture
from .records import SAMPLE_ROWS, Progress, Source, with_doubt, with_notes, with_table

COLUMN_OPTIONS = ("media_column", "prompt_column", "response_column", "prompt_template")

IMAGES_COLUMN = "images"  # As TRL names it.


def media_arguments(options: DataOptions) -> dict[str, str]:
    """Those that say which columns to read, less those at their default."""
    return {name: value for name in COLUMN_OPTIONS if (value := getattr(options, name)) not in ("", "auto")}


def new_store(kind: MediaKind) -> MediaStore:
    """What it holds travels with the notebook, so the files lose their metadata."""
    return MediaStore(strip_picture if kind == "pictures" else strip_clip)


def sample_of(table: Table) -> list[Record]:
    return table.records[:: len(table.records) // SAMPLE_ROWS + 1]


def with_media(
    source: Source,
    table: Table,
    options: DataOptions,
    archive: Archive | None = None,
    only_named: bool = False,
    progress: Progress | None = None,
) -> Source | None:
    """None if the table holds no pictures or clips. With `only_named`, the name of a file counts as one."""
    arguments = media_arguments(options)
    try:
        kind, columns = find_media(
            table.columns, sample_of(table), options.media_column, embedded=not only_named
        )
        if not kind:
            return None
        table = with_paths(table, arguments)
        source = replace(with_notes(source, table), shape=kind)
        mapping = recognise_media(table.columns, sample_of(table), kind, columns, **arguments)
    except ShapeError as error:
        return with_doubt(replace(source, columns=tuple(table.columns)), "error", error)
    store, taken = new_store(kind), count(1)

    def take(cell: object, folder: str) -> Media:
        if progress:
            progress(next(taken))
        if source.kind == "hub" and isinstance(cell, dict) and "shown" in cell:
            return cell["shown"]
        return take_media(store, archive, cell, folder)

    source = _with_rows(source, table, mapping, store, take)
    if archive and (unused := _unused_files(archive, source.rows, kind)):
        source = source.noting("notice", f"No row uses {len(unused):,} of its files: {some_names(unused)}.")
    return source


def _unused_files(archive: Archive, rows: Sequence[Row], kind: MediaKind) -> list[str]:
    """Only in the folders that rows draw on, since another may be the test split."""
    used = {each["name"] for row in rows for each in media_of(row["messages"])}
    folders = set(map(posixpath.dirname, used))
    beside = (name for name in archive.sizes if posixpath.dirname(name) in folders)
    return [name for name in beside if name not in used and kind_of_file(name) == kind]


def _with_rows(
    source: Source, table: Table, mapping: Mapping[str, object], store: MediaStore, take: Take
) -> Source:
    source = replace(source, mapping=("from_media", mapping), media=store.files)
    source = with_table(source, table, partial(from_media, take=take, **mapping))  # type: ignore[arg-type]
    return replace(source, total=len(source.rows)) if source.kind == "file" else source


def as_trl_row(row: Row, kind: MediaKind) -> Record:
    """As TRL and the datasets library spell it, with each file by its name."""
    names = [each["name"] for each in media_of(row["messages"])]
    if kind == "clips":
        return {"audio": names[0], "text": row["messages"][-1]["content"]}
    turns = [
        {name: value for name, value in in_parts(turn).items() if name != "media"} for turn in row["messages"]
    ]
    return {"messages": turns, IMAGES_COLUMN: names}


class _CarriedFile(BaseModel):
    name: str
    key: str
    seconds: float | None = None


class CarriedMessage(BaseModel, extra="allow"):
    content: str
    media: list[_CarriedFile] = []


def carried_records(rows: Sequence[Record], files: Sequence[Record]) -> list[Record]:
    """The rows that travelled with a notebook, with their files embedded, to be checked as any others."""
    try:
        contents = {each["key"]: base64.b64decode(str(each["base64"])) for each in files}
        chats = TypeAdapter(list[list[CarriedMessage]]).validate_python([row["messages"] for row in rows])
        return list(map(partial(_carried_record, contents), chats))
    except (KeyError, TypeError, ValidationError, ValueError):
        raise FileError("These rows of a notebook are cut off or damaged. Download them again.") from None


def _carried_record(contents: Mapping[object, bytes], chat: list[CarriedMessage]) -> Record:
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
