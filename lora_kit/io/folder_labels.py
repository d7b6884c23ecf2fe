"""Labels from the folders that files are kept in."""

import posixpath
import re

from .collection import Collection, Reason
from .notes import some_names
from .splits import Splits, folder_splits
from .table import Table, columns_of
from .types import Record

# Such a folder says when or how files were collected, and not what they are.
NO_LABEL = re.compile(
    r"(?i)(\d\d?\W)*(19|20)\d\d([\W_]?\d\d){0,2}|\d{3}[a-z_]{5}|"
    r"(images?|imgs?|photos?|pictures?|pics|files|dcim|batch|part|session|day)[\W_]*\d*"
)
MIN_COVERAGE = 0.9  # An inner level of folders gives the labels only if it has nearly all of the files.
OUTER = "outer folder"


def _without_splits(names: list[str], splits: Splits | None) -> dict[str, list[str]]:
    paths = {name: name.split("/")[:-1] for name in names}
    if not splits:
        return paths
    at = splits.level
    # A zip that was unpacked into a folder of its own name gives train/train.
    single = {parts[at] for parts in paths.values() if parts[at:] and parts[at + 1 : at + 2] != [parts[at]]}
    return {
        name: parts[:at] + parts[at + (1 if single & {*parts[at : at + 1]} else 2) :]
        for name, parts in paths.items()
    }


def _label_levels(paths: dict[str, list[str]]) -> list[dict[str, str]]:
    """From the outside in, each level of folders that could be the labels, with the folder of each file."""
    levels = [
        {name: parts[at] for name, parts in paths.items() if parts[at:]}
        for at in range(max(map(len, paths.values()), default=0))
    ]
    varied = [level for level in levels if len({*level.values()}) > 1]
    named = [level for level in varied if not all(map(NO_LABEL.fullmatch, {*level.values()}))] or varied
    return [level for level in named if len(level) >= MIN_COVERAGE * len(named[0])]


def find_labels(names: list[str]) -> tuple[dict[str, Record], set[str]]:
    """For each file that has a label, its columns. Then the files of the test folders."""
    splits = folder_splits(names)
    levels = _label_levels(_without_splits(names, splits))
    beside_splits = splits and len(splits.train | splits.test) < len(names)
    # Among folders such as bus, car, train and eval, all are labels.
    if beside_splits and not levels and len({*map(posixpath.dirname, names)}) > 3:
        splits, levels = None, _label_levels(_without_splits(names, None))
    labels: dict[str, Record] = {
        name: {"label": label} for name, label in (levels[-1] if levels else {}).items()
    }
    for name in labels if levels[1:] else ():
        labels[name][OUTER] = levels[-2][name]
    return labels, splits.test if splits else set()


def add_files(collection: Collection, records: dict[str, list[Record]], test: set[str]) -> None:
    """`records` holds the rows of each file, and `test` the files of the test folders."""
    train, tested = collection.train, Table(unit="file")
    for name, own in records.items():
        table = tested if name in test else train
        for record in own:
            table.add(len(table.records) + 1, record)
    train.unit = "file"
    train.columns = tested.columns = columns_of(train.records)
    collection.test = tested if test else None


def with_labels(
    collection: Collection, labels: dict[str, Record], names: list[str], is_chosen: bool
) -> list[str]:
    """Those of the files that have a label. Where other folders could be meant and none is chosen, it says so."""
    collection.leave_out((name for name in names if name not in labels), Reason("it is in no label's folder"))
    if not is_chosen and any(OUTER in each for each in labels.values()):
        inner, outer = (sorted({str(each[key]) for each in labels.values()}) for key in ("label", OUTER))
        collection.train.note(
            "labels_from_folders",
            f"Its labels are the inner folders, {some_names(inner)}, and not {some_names(outer)}.",
            "response_column",
            "warning",
            {"Take the outer folders": {"response_column": OUTER}},
        )
    return [name for name in names if name in labels]
