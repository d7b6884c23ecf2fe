"""JSON and JSON Lines: finding the records in each layout that programs write."""

from itertools import chain, islice
from typing import Any

from .grid import count_header_words
from .json_values import scan_json
from .table import Table


def read_json(text: str, table: Table) -> None:
    found = scan_json(text, table)
    head = list(islice(found, 2))
    alone = len(head) == 1 and isinstance(head[0][1], dict) and not table.broken
    if alone and (inside := unwrap_json(head[0][1], table)) is not None:
        head, table.unit = list(enumerate(inside, 1)), "row"
    first = head[0][1] if head else None
    header = first if isinstance(first, list) and all(isinstance(name, str) for name in first) else None
    for number, value in chain(head[bool(header) :], found):
        if isinstance(value, dict):
            table.add(number, value)
        elif header and isinstance(value, list) and len(value) == len(header):
            table.add(number, dict(zip(header, value, strict=True)))
        elif is_conversation(value):
            table.add(number, {"messages": value})
        elif isinstance(value, str) and isinstance(first, str):
            table.add(number, {"text": value})
        else:
            table.reject(number, "it is not a JSON object")
    if len(table.numbers) > 1 and table.numbers[0] == table.numbers[-1] and not table.broken:
        table.numbers, table.unit = list(range(1, len(table.records) + 1)), "row"
    # Files joined from several sources spell one field in several ways.
    keys, usual = dict.fromkeys(chain.from_iterable(table.records)), dict[str, str]()
    spelling = {key: usual.setdefault(key.strip().lower(), key or "unnamed") for key in keys}
    if any(key != name for key, name in spelling.items()):
        for record in table.records:
            for key in [key for key in record if spelling[key] not in record]:
                record.setdefault(spelling[key], record.pop(key))
        keys = dict.fromkeys(chain.from_iterable(table.records))
    table.columns = list(keys)


def unwrap_json(whole: dict, table: Table) -> list | None:
    """The rows inside one object, or None when the object is itself the only row."""
    values = list(whole.values())
    if isinstance(whole.get("columns"), list) and isinstance(whole.get("data"), list):
        return [whole["columns"], *whole["data"]]
    texts = [key for key, value in whole.items() if isinstance(value, str)]
    if count_header_words(texts) > 1 or any(value and is_conversation(value) for value in values):
        return None
    lists = [key for key, value in whole.items() if value and isinstance(value, list)]
    tables = [key for key in lists if isinstance(whole[key][0], dict) or is_conversation(whole[key][0])]
    if len(lists) == len(whole) > 1 and not tables and len({len(value) for value in values}) == 1:
        return [dict(zip(whole, cells, strict=True)) for cells in zip(*values, strict=True)]
    if tables or (len(lists) == len(whole) == 1 and "messages" not in whole):
        key = "train" if "train" in tables else max(tables or lists, key=lambda key: len(whole[key]))
        if len(tables) > 1:
            table.notes.append(f"Of the lists {str(tables)[1:-1]:.200}, only {key!r:.60} was read.")
        return whole[key]
    if values and all(isinstance(value, dict) for value in values):
        if len(values) == 1 and (inner := unwrap_json(values[0], table)):
            return inner
        if all(key.isdigit() for key in values[0]):  # By column, as pandas saves it.
            return [{name: column.get(key) for name, column in whole.items()} for key in values[0]]
        return values
    return None


def is_conversation(value: Any) -> bool:
    return isinstance(value, list) and all(
        isinstance(t, dict) and ("role" in t or "from" in t) for t in value
    )
