"""Measuring on the test files of a zip or a folder that only the notebook opens."""

from collections.abc import Mapping

from ..io.archives import Archive
from ..io.rows import sample_rows
from ..io.table import Table
from ..io.types import Row
from .columns import MediaKind
from .sources import convert_media, recognise_media_table
from .splits import MEASURED_ON_TEST, TEST_UNUSABLE, has_test_files, split_by_folder
from .store import MediaStore
from .tables import read_media_table


def split_off_test_rows(
    rows: list[Row],
    table: Table,
    archive: Archive | None,
    kind: MediaKind,
    store: MediaStore,
    options: Mapping[str, str],
    limit: int,
    seed: int,
) -> tuple[list[Row], list[Row]]:
    """The training rows and the test rows, if there are any. `rows` were read from `table`."""
    if not (archive and has_test_files(archive)):
        return split_by_folder(rows, limit, seed)
    # The training files settle the columns and the prompt, so that both sides are asked alike.
    arguments = recognise_media_table(table, kind, options)
    test_table = read_media_table(archive, evaluation=True)
    test_table.records = sample_rows(test_table.records, limit, seed)
    try:
        test_rows = convert_media(test_table, store, arguments, archive)
    except RuntimeError:
        test_rows = []
    print(MEASURED_ON_TEST if test_rows else TEST_UNUSABLE)
    return rows, test_rows
