"""Finding the test files of a zip or a folder that has both train and test."""

from collections.abc import Sequence

from ..io.archives import Archive
from ..io.rows import sample_rows
from ..io.table import FileError
from ..io.types import Row
from .columns import kind_of_file
from .store import media_of
from .tables import TABLE_NAME, of_split, read_media_table

MEASURED_ON_TEST = "Its test files are the evaluation data, and are not trained on."
TEST_UNUSABLE = "Its test files have no usable answers, so some training rows are held out instead."


def is_split(names: Sequence[str]) -> bool:
    return of_split(names, evaluation=True) != list(names)


def has_test_files(archive: Archive) -> bool:
    """Whether read_media_table gives other rows to measure on than to train on."""
    tables, files = filter(TABLE_NAME.search, archive.sizes), filter(kind_of_file, archive.sizes)
    if not (is_split(list(tables)) or is_split(list(files))):
        return False
    try:
        return read_media_table(archive, evaluation=True).records != read_media_table(archive).records
    except FileError:
        return False


def file_of(row: Row) -> str:
    """The name of a passage's document, or of a row's first picture or clip."""
    return row.get("document") or "".join(each["name"] for each in media_of(row["messages"])[:1])


def in_test_folder(rows: Sequence[Row]) -> set[int]:
    """The places of the rows whose file is in the test folder, where both folders were read together."""
    names = list(map(file_of, rows))
    tested = set(of_split(names, evaluation=True)) if is_split(names) else set()
    return {at for at, name in enumerate(names) if name in tested}


def split_by_folder(rows: list[Row], limit: int, seed: int) -> tuple[list[Row], list[Row]]:
    """The training rows, and at most `limit` rows of the test folder, if there is one."""
    if tested := in_test_folder(rows):
        print(MEASURED_ON_TEST)
    training = [row for at, row in enumerate(rows) if at not in tested]
    return training, sample_rows([rows[at] for at in sorted(tested)], limit, seed)
