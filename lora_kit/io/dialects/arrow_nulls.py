"""Arrow gives every object the fields of all the others, as null: each tool gets every tool's parameters."""

from ..cells import without_nulls
from ..dialect import Dialect, object_in, objects_in
from ..types import Record


def has_schema_null(schema: object) -> bool:
    """In a JSON schema, only a default, a constant or an example may be null."""
    if isinstance(schema, list):
        return any(map(has_schema_null, objects_in(schema)))
    fields = [
        value for key, value in object_in(schema).items() if key not in ("default", "const", "examples")
    ]
    return any(value is None or has_schema_null(value) for value in fields)


def is_padded(sample: list[Record]) -> bool:
    """Without such a sign, a null argument is one that the model should write."""
    if any(has_schema_null(record.get(column)) for record in sample for column in ("tools", "functions")):
        return True
    turns = [turn for record in sample for cell in record.values() for turn in objects_in(cell)]
    calls = [
        object_in(call.get("function", call)) for turn in turns for call in objects_in(turn.get("tool_calls"))
    ]
    arguments = [object_in(call.get("arguments")) for call in calls]
    if not any(None in given.values() for given in arguments):
        return False
    users_call = any(turn.get("role") == "user" and "tool_calls" in turn for turn in turns)
    several_tools = len({str(call.get("name")) for call in calls}) > 1
    return users_call or (several_tools and len(set(map(frozenset, arguments))) == 1)


def read_arrow_nulls(record: Record) -> list[Record]:
    """Tools and their calls lose their nulls. A JSON answer keeps them."""
    changed = dict(record)
    for column, cell in record.items():
        if column in ("tools", "functions") or any("tool_calls" in turn for turn in objects_in(cell)):
            changed[column] = without_nulls(cell)
    return [changed]


ARROW_NULLS = Dialect(read_arrow_nulls, order=-1, fits=is_padded)
