"""A Hub data set's records as a table, alike from the app's viewer and from the notebook's stream."""

from collections.abc import Mapping
from dataclasses import replace

from .cells import without_nulls
from .column_finder import ColumnFinder
from .table import Table
from .types import Record


def class_names(feature: object) -> list[str]:
    """Of a column of classes or of lists of them, and otherwise empty. `feature` is as the Hub writes it in JSON."""
    if isinstance(feature, list) and feature:
        return class_names(feature[0])
    if not isinstance(feature, dict):
        return []
    return (
        feature.get("names", [])
        if feature.get("_type") == "ClassLabel"
        else class_names(feature.get("feature"))
    )


def hub_table(records: list[Record], features: Mapping[str, object]) -> Table:
    """Arrow stores a class as its number, and gives each message the fields of all others. Both are undone."""
    table = Table.of([dict(record) for record in records])
    find = ColumnFinder(table.columns, table.sample())
    for column in table.columns:
        names = dict[object, str](enumerate(class_names(features.get(column))))
        is_padded = find.holds_chats(column) or column in find.usual("tools")
        for record in table.records if names or is_padded else ():
            cell = record.get(column)
            if is_padded:
                record[column] = without_nulls(cell)
            else:
                record[column] = list(map(names.get, cell)) if isinstance(cell, list) else names.get(cell)
    return replace(table, is_partial=True)
