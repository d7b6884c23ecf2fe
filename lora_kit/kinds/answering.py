"""Loading the file that the trained model is to answer."""

import zipfile
from pathlib import Path
from typing import NamedTuple

from ..io import files
from ..io.archives import Archive
from ..io.embedded_data import find_or_upload
from ..io.new_rows import NumberedRow, rows_to_answer
from ..io.notes import DataError, Note, count_of, list_numbers
from ..io.options import FileOptions
from ..io.table import Table
from ..io.types import NewRow
from ..media.columns import kind_of_file
from ..media.new_rows import media_to_answer
from ..media.tables import read_media_table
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
        archive = _open_files(source) if kind and isinstance(source, Path) else None
        if archive:
            table = read_media_table(archive, options, evaluation=True)
        else:
            table = source if isinstance(source, Table) else read_table(source, options, None)
        if kind:
            template = str(like.mapping[1].get("template", "")) if like.mapping else ""
            rows = media_to_answer(
                table, archive, kind.name, store_for(kind.name, media), template, like.rows
            )
        else:
            rows = rows_to_answer(table, like.mapping, like.options)
    except DataError as error:
        return NewRows([], [error.note])
    return NewRows([row for _, row in rows], [*table.notes, *_note_unanswered(rows, table.unit)])


def _open_files(path: Path) -> Archive | None:
    """A zip, a folder, or one image or audio file. None for a table."""
    several = path.is_dir() or zipfile.is_zipfile(path)
    return Archive(path, whole=not several) if several or kind_of_file(path.name) else None


def _note_unanswered(rows: list[NumberedRow], unit: str) -> list[Note]:
    if not (skipped := [(number, row["note"]) for number, row in rows if row["note"]]):
        return []
    where = list_numbers([number for number, _ in skipped], unit)
    message = f"{count_of(len(skipped), unit)} will get a note and no answer: {where}. {skipped[0][1]}"
    return [Note("rows_not_answered", message, level="error" if len(skipped) == len(rows) else "warning")]
