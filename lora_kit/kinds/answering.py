"""Loading the file that the trained model is to answer."""

from pathlib import Path
from typing import NamedTuple

from ..io import files
from ..io.archives import Archive
from ..io.collection import Collection, Reason, note_unused_files
from ..io.embedded_data import find_or_upload
from ..io.new_rows import NumberedRow, by_lines, rows_to_answer
from ..io.notes import DataError, Note, count_of, list_numbers
from ..io.options import FileOptions, ReadOptions
from ..io.table import FileError, Table
from ..io.types import NewRow
from ..media.columns import kind_of_file
from ..media.layouts import read_to_answer
from ..media.new_rows import media_to_answer
from .collections import collect_tables, collect_texts, table_names
from .contents import is_collection
from .dataset import Dataset, print_notes
from .loading import ReadTable, Stores, store_for
from .media import MEDIA_KINDS


class NewRows(NamedTuple):
    rows: list[NewRow]
    notes: list[Note]


def load_new_rows(path: str, like: Dataset, *, media: Stores = None, **options: object) -> list[NewRow]:
    """Read a file of rows to answer, each asked as the training rows `like` were. Colab asks for a missing file.

    `options` are sheet, encoding, delimiter and header_row. `media` takes the images or audio files.
    """
    found = find_or_upload(path)
    rows, notes = read_new_rows(found, like, FileOptions(**options), media)  # type: ignore[arg-type]
    print_notes(found.name, notes)
    print(f"{len(rows):,} rows to answer.")
    return rows


def read_new_rows(
    source: Path | Table,
    like: Dataset,
    options: FileOptions,
    media: Stores,
    read_table: ReadTable = files.read_table,
) -> NewRows:
    kind = MEDIA_KINDS.get(like.options.kind)
    try:
        collection = _collect(source, like, options) if isinstance(source, Path) else None
        archive = collection.archive if collection else None
        if collection:
            table = collection.train
        else:
            table = source if isinstance(source, Table) else by_lines(read_table(source, options, None))
        if kind:
            template = str(like.mapping[1].get("template", "")) if like.mapping else ""
            store = store_for(kind.name, media, like.options.resolution)
            rows = media_to_answer(table, archive, kind.name, store, template, like.rows)
        else:
            rows = rows_to_answer(table, like.mapping, like.options)
    except DataError as error:
        return NewRows([], [error.note])
    unused = collection.unused(Reason("it is not of the kind that the model answers")) if collection else {}
    notes = [*table.notes, *note_unused_files(unused), *_note_unanswered(rows, table.unit)]
    return NewRows([row for _, row in rows], notes)


def _collect(path: Path, like: Dataset, options: FileOptions) -> Collection | None:
    """Of a zip, a folder, or one image or audio file. None for a table."""
    takes_media, several = like.options.kind in MEDIA_KINDS, is_collection(path)
    if not (several or (takes_media and kind_of_file(path.name))):
        return None
    archive = Archive(path, whole=not several)
    how = ReadOptions(kind=like.options.kind, **vars(options))
    if takes_media and any(map(kind_of_file, archive.sizes)):
        return read_to_answer(archive, how)
    if tables := table_names(archive):
        return collect_tables(archive, tables, options, split=False)
    if not (collection := collect_texts(archive, how, labelled=False)).train.records:
        raise FileError("nothing_to_read", "It holds nothing that this model can answer.")
    collection.train.prose = "file"
    return collection


def _note_unanswered(rows: list[NumberedRow], unit: str) -> list[Note]:
    if not (skipped := [(number, row["note"]) for number, row in rows if row["note"]]):
        return []
    numbers = [number for number, _ in skipped]
    where = list_numbers(numbers, unit)
    message = f"{count_of(len(skipped), unit)} will get a note and no answer: {where}. {skipped[0][1]}"
    return [
        Note(
            "rows_not_answered",
            message,
            level="error" if len(skipped) == len(rows) else "warning",
            rows=numbers,
        )
    ]
