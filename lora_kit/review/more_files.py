"""Reading further files of rows, or of corrections, as the first file was read."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from ..io.archives import Archive
from ..io.collection import Collection
from ..io.earlier_run import Prediction
from ..io.embedded_data import find_outside
from ..io.files import read_table
from ..io.notes import DataError
from ..io.options import FileOptions, ReadOptions
from ..io.table import Table
from ..kinds.collections import table_names
from ..kinds.contents import is_collection, is_document
from ..kinds.dataset import HOLDS, Dataset, print_notes
from ..kinds.loading import Stores, load_rows, name_of
from ..kinds.splitting import find_sides
from .edits import OPTION, answer_column, is_review, read_edits, split_review
from .merging import Merger

Data = TypeVar("Data", bound=Dataset)
MAX_REVIEW_BYTES = 20_000_000  # A larger file is not read twice to find out.


def add_rows(
    dataset: Dataset,
    places: Sequence[str],
    folder: Path | None = None,
    *,
    seed: int = 0,
    answers: str = "auto",
    earlier: Sequence[Prediction] = (),
    media: Stores = None,
) -> Dataset:
    """The dataset with the corrections and the new rows of these files. Colab asks for a missing one.

    They must not lie in the output `folder`.
    Its own rows keep the side of the hold-out that split gives them with this `seed`, `answers` and `earlier`.
    """
    paths = [find_outside(place, folder) for place in places]
    merged = merge_files(dataset, paths, lambda data: find_sides(data, seed, answers, earlier), media)
    print_notes("More rows", merged.notes[len(dataset.notes) :])
    return merged


def merge_files(
    dataset: Data, paths: Sequence[Path], sides_of: Callable[[Dataset], dict[str, bool]], media: Stores
) -> Data:
    """A copy, whose further notes say what has changed and what is wrong."""
    merger = Merger(dataset)
    for path in paths:
        merger.merged.sides = sides_of(merger.merged)
        try:
            for name, part in parts_of(path):
                read_part(merger, name, part, media)
        except DataError as error:
            merger.merged.note(error.note.code, f"{name_of(path)}: {error}", OPTION, "error")
    merger.summarise()
    return merger.merged


def parts_of(path: Path) -> Iterator[tuple[str, Path | Table]]:
    """Each table of a zip by itself, so that a message can name it. Images, audio and documents stay together."""
    if is_collection(path):
        collection = Collection(archive := Archive(path))
        if (names := table_names(archive)) and len(names) == len(archive.sizes):
            collection.check_size(names)
            yield from ((name, collection.read_table(name, FileOptions())) for name in names)
            return
    yield name_of(path), read_review(path) or path


def read_review(path: Path) -> Table | None:
    """The table of a review.csv or its workbook, and None for any other file."""
    with suppress(DataError):
        if path.is_file() and path.stat().st_size <= MAX_REVIEW_BYTES and not is_document(path):
            table = read_table(path, FileOptions())
            return table if is_review(table) else None
    return None


def read_part(merger: Merger, name: str, part: Path | Table, media: Stores) -> None:
    merged, options = merger.merged, like_the_first(merger.merged)
    corrects = (
        bool(merger.labels) or merged.shape == "classes"
    )  # Elsewhere a prompt may have several answers.
    if isinstance(part, Table) and is_review(part):
        table, corrects = part, True
        ids, part = split_review(table)
        if ids:
            column = answer_column(table, ids[0][1])
            merger.take_column_names(table, ids, column)
            merger.correct(list(read_edits(name, table, ids, merger.answers_of, merger.labels, merged)))
            options = replace(options, response_column=column)
        if not (part.records or part.broken):
            return
    more = load_rows(part, media=media, quiet=True, **vars(options))
    merged.notes += [
        note._replace(message=f"{name}: {note.message}", option=OPTION, choices={})
        for note in more.notes
        if note.level != "notice" or note.code in ("columns_guessed", "sheet_chosen")
    ]
    if more.shape and merged.shape and more.shape != merged.shape:
        message = f"{name} holds {HOLDS[more.shape]}, and the first file holds {HOLDS[merged.shape]}."
        merged.note("more_rows_differ", message, OPTION, "error")
    else:
        merger.add(name, more, corrects)


def like_the_first(dataset: Dataset) -> ReadOptions:
    """The same columns, or else the usual names. How its bytes are read is found anew."""
    options = dataset.options if dataset.media else dataset.settled_options  # Each zip has its own layout.
    named = tuple(name for name in ("prompt_column", "response_column") if getattr(options, name))
    return replace(options, **vars(FileOptions()), inherited=named, max_rows=None, max_test_rows=0)
