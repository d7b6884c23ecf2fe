"""Paths such as answers.text[0], which name a value inside a column."""

import re
from collections.abc import Iterator, Mapping

from .cells import parse_nested
from .types import Record


def named_columns(options: Mapping[str, object]) -> list[str]:
    """The columns that the options, or a shape's arguments, name: as values, or in a template's braces."""
    names = []
    for option, value in options.items():
        if isinstance(value, str) and option.endswith("template"):
            names += re.findall(r"\{\{|\}\}|\{([^{}]+)\}", value)
        elif isinstance(value, str):
            names.append(value)
    return [name for name in names if name]


def path_root(path: str) -> str:
    return re.split(r"[.\[]", path)[0]


def follow_path(record: Record, path: str) -> object:
    """None where the path leads nowhere."""
    value: object = record
    for index, key in re.findall(r"\[(-?\d{1,9})\]|([^.\[\]]+)", path):
        try:
            value = parse_nested(value, "the cells")  # A CSV file holds lists and objects as text.
        except ValueError:
            return None
        if index and isinstance(value, list) and -len(value) <= int(index) < len(value):
            value = value[int(index)]
        elif isinstance(value, dict):
            value = value.get(key.strip("'\"") or index)
        else:
            return None
    return value


def add_paths(records: list[Record], options: Mapping[str, object]) -> list[Record]:
    """Each path that the options name becomes a column, unless a column has that very name."""
    for path in named_columns(options):
        if path != path_root(path) and not any(path in record for record in records):
            values = [follow_path(record, path) for record in records]
            if any(value is not None for value in values):
                records = [record | {path: value} for record, value in zip(records, values, strict=True)]
    return records


def paths_inside(value: object, path: str) -> Iterator[str]:
    """A path to each plain value, through the first item of each list."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from paths_inside(item, f"{path}.{key}")
    elif isinstance(value, list) and value:
        yield from paths_inside(value[0], f"{path}[0]")
    elif value not in (None, []):
        yield path
