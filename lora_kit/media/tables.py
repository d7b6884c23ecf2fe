"""A table of the images or audio in a zip or a folder: from its metadata, or from how they are filed."""

import posixpath
import re
from collections.abc import Iterable

from ..io.archives import OUTSIDE, Archive
from ..io.decoding import decode_pieces
from ..io.files import read_content
from ..io.options import FileOptions
from ..io.table import FileError, Table
from ..io.types import Record
from .columns import find_media, kind_of_file
from .rows import FOLDER

TABLE_NAME = re.compile(r"(?i)\.(csv|tsv|jsonl?|ndjson|parquet|xlsx)$")
SPLIT_NAME = re.compile(
    r"(?i)(?:.*[-_ ])?(?:(train(?:ing)?)|test(?:ing)?|val(?:id|idation)?|eval|dev)(?:[-_ ]?(?:set|data|images))?"
)


def some_names(names: list[str]) -> str:
    return ", ".join(repr(name[-80:]) for name in names[:5]) + (", and more" if len(names) > 5 else "")


def _common_folder(names: list[str]) -> str:
    return posixpath.commonpath(list(map(posixpath.dirname, names)) or [""])


def of_split(names: Iterable[str], evaluation: bool) -> list[str]:
    """Where the files are split into train and test, only one of the two. The outermost such name decides."""
    names = list(names)
    top = len(_common_folder(names))
    sides: dict[bool, list[str]] = {}
    for name in names:
        path = TABLE_NAME.sub("", name) if TABLE_NAME.search(name) else posixpath.dirname(name)
        if split := next(filter(None, map(SPLIT_NAME.fullmatch, path[top:].split("/"))), None):
            sides.setdefault(not split[1], []).append(name)
    if len(sides) < 2:
        return names
    return sides[evaluation]


def read_media_table(archive: Archive, options: FileOptions, evaluation: bool = False) -> Table:
    table = Table(unit="row")
    if archive.outside:
        message = f"What {OUTSIDE} is not read: {some_names(archive.outside)}."
        table.note("file_outside_archive", message, level="warning")
    tables = list(filter(TABLE_NAME.search, archive.sizes))
    named = [name for name in tables if posixpath.basename(name).lower().startswith("metadata.")]
    files = list(filter(kind_of_file, archive.sizes))
    stems = {name.rpartition(".")[0].casefold() for name in files}
    # 7.json beside 7.png is that image's answer, and no table.
    others = [name for name in tables if name.casefold().removesuffix(".json") not in stems]
    parts = {}
    for name in of_split(named or others, evaluation):
        part = _read_member(archive, name, options)
        if named or find_media(part)[0]:
            parts[name] = part
        else:
            table.note("table_not_used", f"{name!r:.80} names none of its files, and is not used.")
    if len({posixpath.dirname(name) for name in parts}) < len(parts):
        raise FileError(
            "several_tables",
            f"It holds several tables: {some_names([*parts])}. Keep one, or call it metadata.csv.",
        )
    for name, part in parts.items():
        _join(table, part, name)
    if not parts:
        _list_files(archive, of_split(files, evaluation), table)
    return table


def _read_member(archive: Archive, name: str, options: FileOptions) -> Table:
    try:
        return read_content(lambda: (archive.read(name), name), options)
    except FileError as error:
        raise FileError(error.note.code, f"{name}: {error}", error.note.option, error.note.choices) from None
    except ValueError as fault:
        raise FileError("damaged_file", f"{name} {fault}. Save or copy it again.") from None


def _join(table: Table, part: Table, name: str) -> None:
    """The rows of a later table are numbered on from the earlier one's."""
    start = max([*table.numbers, *(number for each in table.broken.values() for number in each)], default=0)
    table.columns += [column for column in part.columns if column not in table.columns]
    table.unit = "row" if start else part.unit
    table.notes += part.notes
    if start:
        table.note("tables_joined", f"The rows of {name} are counted from {start + 1:,}.")
    for number, record in zip(part.numbers, part.records, strict=True):
        table.add(start + number, record | {FOLDER: posixpath.dirname(name)})
    for reason, numbers in part.broken.items():
        table.broken.setdefault(reason, []).extend(start + number for number in numbers)
    table.unread |= {start + number: record for number, record in part.unread.items()}
    table.is_workbook |= part.is_workbook


def _list_files(archive: Archive, names: list[str], table: Table) -> None:
    """A file's answer is in a text file of the same name, or else is the name of its folder."""
    table.unit = "file"
    labels = _labels_of(names, table)
    texts = {
        name.rpartition(".")[0].casefold(): name
        for ending in (".json", ".txt")
        for name in archive.sizes
        if name.lower().endswith(ending)
    }
    for number, name in enumerate(names, 1):
        record: Record = {"file_name": name}
        stem = name.rpartition(".")[0]
        if beside := texts.get(stem.casefold()):
            try:
                record["text"] = "".join(decode_pieces(archive.read(beside), "auto", Table()))
            except ValueError:
                table.reject(number, f"{beside!r} cannot be read", record)
                continue
        if labels:
            record["label"] = labels[name]
        table.add(number, record)
    table.columns = [
        name for name in ("file_name", "text", "label") if any(name in each for each in table.records)
    ]


def _labels_of(names: list[str], table: Table) -> dict[str, str]:
    """The name of each file's innermost folder that is not the same for all."""
    top = len(_common_folder(names))
    folders = {name: posixpath.dirname(name)[top:].strip("/").split("/") for name in names}
    for level in range(1, max(map(len, folders.values()), default=0) + 1):
        labels = {name: parts[-min(level, len(parts))] for name, parts in folders.items()}
        if len({*labels.values()}) > 1:
            if len({parts[0] for parts in folders.values() if len(parts) > level}) > 1:
                table.note(
                    "labels_from_folders",
                    f"Its labels are the inner folders: {some_names(sorted({*labels.values()}))}.",
                )
            return labels
    return {}
