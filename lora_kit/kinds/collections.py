"""A zip or a folder as tables of rows, and the account of which of its files those rows use."""

from ..documents.formats import DOCUMENT_NAME, read_document
from ..io.archives import Archive
from ..io.collection import (
    ABOUT_THE_DATA,
    NO_ROW,
    NOT_SAMPLED,
    TABLE_NAME,
    Collection,
    Reason,
    note_unused_files,
)
from ..io.folder_labels import add_files, find_labels, with_labels
from ..io.options import FileOptions, ReadOptions
from ..io.splits import find_splits
from ..io.table import Table
from ..io.types import Record
from ..media.columns import find_media, kind_of_file
from ..media.store import media_of
from ..media.tables import FILE_COLUMN, files_of
from ..media.taking import file_of
from .dataset import Dataset

NOT_DATA = Reason("it is not of the kind that is read")


def table_names(archive: Archive) -> list[str]:
    return [name for name in archive.sizes if TABLE_NAME.search(name) and not ABOUT_THE_DATA.search(name)]


def text_names(archive: Archive) -> list[str]:
    """Collections of mail and of news have files with no ending."""
    names = (
        name for name in archive.sizes if DOCUMENT_NAME.search(name) or "." not in name.rpartition("/")[2]
    )
    return [name for name in names if not ABOUT_THE_DATA.search(name)]


def are_split(names: list[str]) -> bool:
    """Whether some are named as train and others as test."""
    return bool(find_splits({name: [name.rpartition("/")[2].partition(".")[0]] for name in names}))


def collect_tables(archive: Archive, names: list[str], options: FileOptions, split: bool) -> Collection:
    """Raises FileError."""
    collection = Collection(archive)
    collection.check_size(names)
    collection.add_tables({name: collection.read_table(name, options) for name in names}, split)
    return collection


def collect_texts(archive: Archive, options: ReadOptions, labelled: bool) -> Collection:
    """A row for each document. With `labelled`, its folder is its label. Raises FileError."""
    collection, names = Collection(archive), text_names(archive)
    collection.check_size(names)
    labels, test = find_labels(names) if labelled else ({}, set())
    records: dict[str, list[Record]] = {}
    for name in with_labels(collection, labels, names, bool(options.response_column)) if labelled else names:
        try:
            text = read_document(archive.read(name), name, options.encoding)[0].strip()
        except ValueError as fault:
            collection.leave_out([name], Reason(f"it cannot be read ({fault})"))
            continue
        if text:
            records[name] = [{FILE_COLUMN: name, "text": text} | labels.get(name, {})]
        else:
            collection.leave_out([name], Reason("it holds no text"))
    add_files(collection, records, test)
    collection.used.update(records)
    return collection


def leave_out_side(collection: Collection, table: Table, reason: Reason) -> None:
    """The files of a split that gives no rows."""
    columns = find_media(table)[1] or [FILE_COLUMN]
    names = {name for record in table.records for name in files_of(record, columns, collection)}
    names.update(collection.tables_of(table))
    collection.used -= names
    collection.leave_out(names, reason)


def account_for_rows(collection: Collection, table: Table, dataset: Dataset) -> None:
    """Each file that the table names is in a row, in one that is left out, or not in the sample."""
    shown = (each for row in dataset.rows for each in media_of(row.get("messages", ())))
    collection.used.update(map(file_of, shown))
    if dataset.shape in ("image", "audio"):
        columns = find_media(table, dataset.options.media_column)[1]
        dropped = {number for numbers in dataset.left_out.values() for number in numbers}
        for number, record in [*zip(table.numbers, table.records, strict=True), *table.unread.items()]:
            reason = NO_ROW if number in dropped or not dataset.mapping else NOT_SAMPLED
            collection.leave_out(files_of(record, columns, collection), reason)


def close_account(collection: Collection, dataset: Dataset) -> None:
    for name, source in collection.sources.items():
        if name in collection.used:
            collection.used.add(source)
        else:
            collection.leave_out([source], collection.reasons.get(name, NO_ROW))
    media = (
        name for name in collection.archive.sizes if dataset.shape and kind_of_file(name) == dataset.shape
    )
    collection.leave_out(media, Reason("no row names it"))
    unused = collection.unused(NOT_DATA)
    dataset.notes += note_unused_files(unused)
    dataset.files_left_out = {reason.text: names for reason, names in unused.items()}
    dataset.files_used = len(collection.used & collection.archive.sizes.keys())
