"""JSON and JSON Lines: finding the records in each layout that programs write."""

import re
from itertools import chain, islice

from .column_finder import ColumnFinder
from .dialect import object_in, objects_in
from .header import count_header_words
from .json_values import UNREAD_COLUMN, scan_json
from .table import FileError, Table
from .types import Record

INDEX = "index"


def read_json(text: str, table: Table) -> None:
    found = scan_json(text, table)
    head = list(islice(found, 2))
    only = head[0][1] if len(head) == 1 and not table.broken else None
    if isinstance(only, dict) and (inside := unwrap_json(only, table)) is not None:
        head, table.unit = list(enumerate(inside, 1)), "row"
    elif isinstance(only, list) and names_conversations(only):
        head, table.unit = list(enumerate(only, 1)), "row"
    first = head[0][1] if head else None
    header = first if isinstance(first, list) and all(isinstance(name, str) for name in first) else None
    for number, value in chain(head[1:] if header else head, found):
        if isinstance(value, dict):
            table.add(number, value)
        elif header and isinstance(value, list) and len(value) == len(header):
            table.add(number, dict(zip(header, value, strict=True)))
        elif is_conversation(value):
            table.add(number, {"messages": value})
        elif isinstance(value, str) and isinstance(first, str):
            table.add(number, {"text": value})
        else:
            table.reject(number, "it is not a JSON object", {UNREAD_COLUMN: value})
    if len(table.numbers) > 1 and table.numbers[0] == table.numbers[-1] and not table.broken:
        table.numbers, table.unit = list(range(1, len(table.records) + 1)), "row"
    merge_key_spellings(table)


def merge_key_spellings(table: Table) -> None:
    """Files joined from several sources spell one field in several ways."""
    keys, usual = dict.fromkeys(chain.from_iterable(table.records)), dict[str, str]()
    spelling = {key: usual.setdefault(key.strip().lower(), key or "unnamed") for key in keys}
    if any(key != name for key, name in spelling.items()):
        for record in table.records:
            for key in [key for key in record if spelling[key] not in record]:
                record.setdefault(spelling[key], record.pop(key))
        keys = dict.fromkeys(chain.from_iterable(table.records))
    table.columns = list(keys)


def unwrap_json(whole: Record, table: Table) -> list[object] | None:
    """The rows inside one object, or None when the object is itself the only row."""
    lists = {key: value for key, value in whole.items() if isinstance(value, list)}
    if "columns" in lists and "data" in lists:
        ids = lists.get("index", [])
        if (
            len(ids) == len(lists["data"])
            and are_ids(ids)
            and all(isinstance(row, list) for row in lists["data"])
        ):
            return [
                [INDEX, *lists["columns"]],
                *([key, *row] for key, row in zip(ids, lists["data"], strict=True)),
            ]
        return [lists["columns"], *lists["data"]]
    if (images := objects_in(lists.get("images"))) and (notes := objects_in(lists.get("annotations"))):
        return join_coco(images, notes)
    lists = {key: items for key, items in lists.items() if items}
    if is_one_record(whole) or any(map(is_conversation, lists.values())):
        return None
    tables = [key for key, items in lists.items() if isinstance(items[0], dict) or is_conversation(items[0])]
    if len(lists) == len(whole) > 1 and not tables and len(set(map(len, lists.values()))) == 1:
        return [dict(zip(lists, cells, strict=True)) for cells in zip(*lists.values(), strict=True)]
    if tables or (len(lists) == len(whole) == 1 and "messages" not in whole):
        key = "train" if "train" in tables else max(tables or lists, key=lambda key: len(lists[key]))
        if len(tables) > 1:
            table.note("list_chosen", f"Of the lists {str(tables)[1:-1]:.200}, only {key!r:.60} was read.")
        return lists[key]
    objects = {key: value for key, value in whole.items() if isinstance(value, dict)}
    if not objects or len(objects) < len(whole):
        return None
    first = next(iter(objects.values()))
    if len(objects) == 1 and (inner := unwrap_json(first, table)):
        return inner
    if is_by_column(list(objects), list(first)):
        objects = {key: {name: column.get(key) for name, column in objects.items()} for key in first}
    keeps_keys = are_ids(list(objects))
    return [{INDEX: key} | record if keeps_keys else record for key, record in objects.items()]


def is_by_column(outer: list[str], inner: list[str]) -> bool:
    """Whether the outer keys are the columns and the inner ones the rows, as pandas saves a table by default."""
    numbered = [all(re.search(r"\d", key) for key in keys) for keys in (outer, inner)]
    return (
        all(map(str.isdigit, inner))
        or count_header_words(outer) > count_header_words(inner)
        or numbered == [False, True]
    )


def are_ids(keys: list[object]) -> bool:
    """And not the row numbers that pandas writes where a table has no index of its own."""
    return list(map(str, keys)) != list(map(str, range(len(keys))))


def join_coco(images: list[Record], annotations: list[Record]) -> list[object]:
    """Each caption with the name of its image. Raises FileError."""
    if "caption" not in annotations[0]:
        raise FileError(
            "unsupported_format", "It is a COCO file of boxes or masks. Only captions can be trained on."
        )
    names = {str(image.get("id")): image.get("file_name") for image in images}
    return [
        {"file_name": names.get(str(each.get("image_id"))), "caption": each.get("caption")}
        for each in annotations
    ]


def is_one_record(whole: Record) -> bool:
    """Whether the lists of a file's only object are a row's own, such as its turns or its answers."""
    texts = [key for key, value in whole.items() if isinstance(value, str)]
    return bool(
        count_header_words(texts) > 1
        or whole.keys() & {"conversation", "qas", "input_ids"}
        or ({"instruction", "question"} & {*texts} and whole.keys() & {"instances", "answers"})
        or any("type" in turn for turn in objects_in(whole.get("messages")))
        or any("parts" in turn for turn in objects_in(whole.get("contents")))
        or "messages" in object_in(whole.get("request") or whole.get("input"))
    )


def names_conversations(turns: list[object]) -> bool:
    """Whether what looks like one conversation is a table with one message a row."""
    first = object_in(turns[0]) if turns else {}
    return ColumnFinder(list(first), [first]).first("chat_id", besides=["id"]) != ""


def is_conversation(value: object) -> bool:
    return isinstance(value, list) and all(
        isinstance(t, dict) and ("role" in t or "from" in t) for t in value
    )
