"""From the data options to a Source: a file, a Hub data set, or a path that only the notebook opens."""

import gc
import os
import re
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache, cached

from lora_kit.documents.folders import read_documents
from lora_kit.documents.formats import DOCUMENT_NAME
from lora_kit.io.archives import Archive
from lora_kit.io.column_finder import list_columns
from lora_kit.io.files import read_records
from lora_kit.io.message_rows import join_message_rows
from lora_kit.io.table import FileError, Table
from lora_kit.media.splits import has_test_files

from ..recipe import DataOptions, Fix, PredictOptions
from ..recipe.presets import SAMPLES
from .collections import holds_media, holds_tables, is_collection, table_of_media, version_of_folder
from .documents import (
    as_passages,
    carried_documents,
    is_document,
    names_documents,
    read_one_document,
    takes_documents,
    with_documents,
    with_pairs,
)
from .evaluation import as_evaluation_problem, evaluation_options
from .hub import load_hub_source, parse_hub_address
from .media import with_media
from .packed import holds_packed_rows, holds_test_rows, read_packed
from .records import (
    CHATS_OR_TEXT,
    DataNeeds,
    Progress,
    Source,
    in_plain_form,
    mapping_options,
    recognition_arguments,
    with_mapping,
    with_table,
)

__all__ = ["Source", "load_source", "without_collector"]

FILE_ENDING = re.compile(
    r"(?i)\.(csv|tsv|tab|txt|md|markdown|pdf|docx?|html?|json|jsonl|ndjson|xls[xm]?|ods|parquet|gz|zip)$"
)
MAX_CACHED_BYTES = 100_000_000  # A larger file is read again when its columns are chosen anew.
OUT_OF_MEMORY = (
    "There is not enough memory for this data. Use a part of the file, or a machine with more memory."
)


class _File(NamedTuple):
    """One version of a file, read in one way."""

    path: Path  # As the user wrote it, for messages.
    absolute_path: Path
    size: int
    modified_ns: int
    sheet: str
    encoding: str
    delimiter: str
    header_row: int | None = None
    contents: Hashable = None  # Of a folder.


def load_source(
    options: DataOptions,
    needs: DataNeeds = CHATS_OR_TEXT,
    *,
    evaluation: bool = False,
    progress: Progress | None = None,
) -> Source:
    """The training data, or the evaluation data. Whatever is wrong with it is in `problems`."""
    if evaluation:
        return _as_evaluation(_load(options.eval_source, evaluation_options(options), needs, True, progress))
    return _load(options.source, options, needs, False, progress)


@lru_cache(maxsize=6)  # Later caches know a Source by its identity.
def _as_evaluation(source: Source) -> Source:
    return replace(source, problems=tuple(map(as_evaluation_problem, source.problems)))


def _load(
    place: str, options: DataOptions, needs: DataNeeds, evaluation: bool, progress: Progress | None
) -> Source:
    key = "data.eval_source" if evaluation else "data.source"
    if options.read_in_notebook:
        return _private(place, key, needs)
    path = Path(os.path.expanduser(place))  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    if place in SAMPLES and not path.exists():  # A goal names its sample without a folder.
        path = SAMPLES[place]
    try:
        status = path.stat() if place else None
    except (OSError, ValueError):
        status = None
    if status:
        return _load_file(_file_at(path, status, options), key, options, needs, progress)
    if address := parse_hub_address(place, bare_id=not FILE_ENDING.search(place)):
        return load_hub_source(address, options, needs, evaluation)
    return _missing(place, key)


def _file_at(path: Path, status: os.stat_result, options: DataOptions | PredictOptions) -> _File:
    header_row = None if options.header_row == "auto" else options.header_row
    how = (options.sheet, options.encoding, options.delimiter, header_row)
    contents = version_of_folder(path) if path.is_dir() else None
    return _File(path, path.absolute(), status.st_size, status.st_mtime_ns, *how, contents)


def read_table(options: PredictOptions) -> tuple[Path, Table | FileError]:
    """A file's records as they stand. The same file gives the same object."""
    path = Path(os.path.expanduser(options.source))  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    try:
        status = path.stat()
    except (OSError, ValueError):
        return path, FileError("There is no such file. Check the path.")
    return path, _read(_file_at(path, status, options), None)


def _source_key(
    file: _File, key: str, options: DataOptions, needs: DataNeeds, _: Progress | None
) -> Hashable:
    return file, key, needs, mapping_options(options, key == "data.eval_source")


@cached(LRUCache(6), key=_source_key, lock=Lock())
def _load_file(
    file: _File, key: str, options: DataOptions, needs: DataNeeds, progress: Progress | None
) -> Source:
    source = Source("file", file.path.resolve().name if file.path.is_dir() else file.path.name, key)
    with without_collector(), suppress(MemoryError):
        if holds_packed_rows(file.path):  # The recipe's columns and template have been applied to these.
            table = read_packed(file.path, key)
            if isinstance(table, Table) and (documents := carried_documents(table)):
                carried = with_documents(source, documents, needs)
            else:
                carried = _from_table(table, file.path, key, DataOptions(), needs)
            has_files = bool(carried.media or carried.documents)
            return replace(carried, has_test_files=has_files and holds_test_rows(file.path))
        if is_collection(file.path):
            return _load_collection(file, source, options, needs, progress)
        if is_document(file.path) or _is_prose(table := _read(file, progress), needs):
            return with_documents(source, [read_one_document(file.path, needs, options.encoding)], needs)
        if file.size > MAX_CACHED_BYTES:
            _tables.clear()
        return _from_table(table, file.path, key, options, needs, progress)
    _tables.clear()
    return source.noting("error", OUT_OF_MEMORY)


def _is_prose(table: Table | FileError, needs: DataNeeds) -> bool:
    if not (isinstance(table, Table) and table.prose and takes_documents(needs)):
        return False
    return table.prose == "paragraph" if needs.wants_passages is None else needs.wants_passages


def _load_collection(
    file: _File, source: Source, options: DataOptions, needs: DataNeeds, progress: Progress | None
) -> Source:
    try:
        archive = Archive(file.path)
        if holds_media(archive, needs, options):
            return _load_media(file, source, options, archive, progress)
        if holds_tables(archive) or not any(map(DOCUMENT_NAME.search, archive.sizes)):
            raise FileError(
                "It is an archive or a folder with no documents, pictures or clips. For a table, give that one file."
            )
    except FileError as error:
        return _with_file_error(source, error, options)
    return with_documents(
        source, read_documents(archive, needs.passage_tokens, options.encoding), needs, progress
    )


def _media_key(file: _File, source: Source, options: DataOptions, *_: object) -> Hashable:
    return file, source.key, mapping_options(options, source.key == "data.eval_source")


@cached(LRUCache(2), key=_media_key, lock=Lock())  # Whatever the task, since decoding is slow.
def _load_media(
    file: _File, source: Source, options: DataOptions, archive: Archive, progress: Progress | None
) -> Source:
    table = table_of_media(archive, options, source.key == "data.eval_source")
    if found := with_media(source, table, options, archive, only_named=True, progress=progress):
        return replace(found, has_test_files=has_test_files(archive))
    if options.media_column == "none":
        return _from_table(table, file.path, source.key, options, CHATS_OR_TEXT)
    message = (
        f"Its table names none of its files. The columns are {list_columns(table.columns)}. Add file_name."
    )
    return source.noting("error", message)


@contextmanager
def without_collector() -> Iterator[None]:
    """Rows hold no cycles, and looking for some again and again takes as long as reading them."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@lru_cache(maxsize=16)  # Later caches know a Source by its identity.
def _private(place: str, key: str, needs: DataNeeds) -> Source:
    source = Source("private", place, key)
    if "://" in place or parse_hub_address(place, bare_id=not FILE_ENDING.search(place)):
        message = (
            "This is not a file's path. Give one such as /content/drive/MyDrive/rows.csv, "
            "or turn data.read_in_notebook off."
        )
        return source.noting(
            "error", message, "", Fix("Turn off Private file", {"data.read_in_notebook": False})
        )
    if names_documents(place, needs):
        source = as_passages(source, needs)
    return source.noting(
        "notice", "Only the notebook opens this file, so its rows and lengths were not checked."
    )


@lru_cache(maxsize=16)
def _missing(place: str, key: str) -> Source:
    source = Source("file", place, key)
    if "://" in place:
        return source.noting(
            "error",
            "Of web addresses, only a Hub data set's page can be used. Download the file and give that.",
        )
    if FILE_ENDING.search(place) or re.search(r"^[/~.]|\\|/.*/", place):
        return source.noting(
            "error",
            "There is no such file. Check the path. If only the notebook has it, set data.read_in_notebook.",
        )
    return source.noting("error", "This is neither a file nor a Hub id, which has the form owner/name.")


_tables: LRUCache[_File, Table | FileError] = LRUCache(4)


@cached(_tables, key=lambda file, _: file, lock=Lock())
def _read(file: _File, progress: Progress | None) -> Table | FileError:
    try:
        return read_records(
            file.path,
            sheet=file.sheet,
            encoding=file.encoding,
            delimiter=file.delimiter,
            header_row=file.header_row,
            progress=progress,
        )
    except FileError as error:
        return FileError(
            str(error), error.option, error.sheets
        )  # Without the traceback, which holds the file's content.


def _with_file_error(source: Source, error: FileError, options: DataOptions) -> Source:
    if error.option == "source":
        return source.noting("error", str(error))
    option = f"data.{error.option}"
    default = DataOptions.options()[error.option].default
    unaided = Fix(f"Find the {error.option.replace('_', ' ')} unaided", {option: default})
    fixes = [] if getattr(options, error.option) == default else [unaided]
    if error.sheets:
        fixes = [Fix(f"Read the sheet {name}", {option: name}) for name in error.sheets]
    return source.noting("error", str(error), option, *fixes)


def _from_table(
    table: Table | FileError,
    path: Path,
    key: str,
    options: DataOptions,
    needs: DataNeeds,
    progress: Progress | None = None,
) -> Source:
    source = Source("file", path.name or str(path), key)
    if isinstance(table, FileError):
        return _with_file_error(source, table, options)
    if found := with_media(
        source,
        table,
        options,
        only_named="pictures" in needs.shapes or "clips" in needs.shapes,
        progress=progress,
    ):
        return found
    if "passages" in needs.shapes:
        return with_pairs(source, table, options, needs)
    table = join_message_rows(table, recognition_arguments(options, needs))
    source, table = in_plain_form(source, table, options)
    if table.records:
        source = with_mapping(source, table.records, options, needs)
    source = with_table(source, table)
    return replace(source, total=len(source.rows) if source.mapping else None)
