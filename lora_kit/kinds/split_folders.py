"""Finding the test files of a zip or a folder that has both train and test."""

from collections.abc import Sequence
from dataclasses import replace

from ..io.archives import Archive
from ..io.options import FileOptions
from ..io.table import FileError
from ..io.types import Row
from ..media.columns import kind_of_file
from ..media.store import media_of
from ..media.tables import TABLE_NAME, of_split, read_media_table
from .dataset import Dataset


def is_split(names: Sequence[str]) -> bool:
    return of_split(names, evaluation=True) != list(names)


def has_test_files(archive: Archive, options: FileOptions) -> bool:
    """Whether read_media_table gives other rows to measure on than to train on."""
    tables, files = filter(TABLE_NAME.search, archive.sizes), filter(kind_of_file, archive.sizes)
    if not (is_split(list(tables)) or is_split(list(files))):
        return False
    try:
        test, train = read_media_table(archive, options, evaluation=True), read_media_table(archive, options)
    except FileError:
        return False
    return test.records != train.records


def file_of(row: Row) -> str:
    """The name of a passage's document, or of a row's first image or audio clip."""
    return row.get("document") or "".join(each["name"] for each in media_of(row["messages"])[:1])


def split_by_folder(whole: Dataset) -> Dataset:
    """For files of both sides that were read together: documents, or those that one table names."""
    has_files = whole.media or (whole.shape == "text" and whole.passage_tokens)
    if not has_files or not is_split(names := list(map(file_of, whole.rows))):
        return whole
    tested = set(of_split(names, evaluation=True))

    def side(is_test: bool) -> Dataset:
        part = whole.subset([at for at, name in enumerate(names) if (name in tested) == is_test])
        part.documents = tuple(
            each for each in whole.documents if (each.name in tested) == is_test or not each.passages
        )
        return part

    options = replace(whole.options, evaluation=True)
    test = replace(side(is_test=True), options=options, notes=[], dropped=0, left_out={})
    return replace(side(is_test=False), test=test.sampled(options.max_test_rows))


def settle_test(dataset: Dataset) -> None:
    """Says what becomes of the test files, and drops them if they cannot be measured on."""
    if dataset.test and dataset.test.rows and dataset.test.shape == dataset.shape:
        message = "Its test files are the evaluation data, and are not trained on."
        dataset.note("test_files_used", message, "eval_source")
    elif dataset.test:
        message = "Its test files have no usable answers, so some training rows are held out instead."
        dataset.note("test_files_unusable", message, "eval_source")
        dataset.test = None
