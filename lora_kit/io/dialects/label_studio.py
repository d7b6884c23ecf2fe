"""Label Studio: a task's fields under `data`, and what was chosen or written under `annotations`."""

from ..answer_kinds import parse_json
from ..dialect import Dialect, object_in, objects_in
from ..types import Record

# For each type of result, the field that holds its value and the column that it gives.
RESULTS = {
    "choices": ("choices", "label"),
    "rating": ("rating", "score"),
    "number": ("number", "score"),
    "textarea": ("text", "answer"),
}


def listed_choices(cell: object) -> object:
    """Its CSV and its short JSON have one choice as it is, and several in an object."""
    found = parse_json(cell) if isinstance(cell, str) and cell.startswith('{"choices"') else cell
    return found["choices"] if isinstance(found, dict) and [*found] == ["choices"] else cell


def read_label_studio(record: Record) -> list[Record]:
    if not (isinstance(record.get("data"), dict) and isinstance(record.get("annotations"), list)):
        return [{column: listed_choices(cell) for column, cell in record.items()}]
    done = [
        each
        for each in objects_in(record["annotations"])
        if each.get("result") and not each.get("was_cancelled")
    ]
    if not done:
        raise ValueError("it has no annotation")
    values: dict[str, list[object]] = {}
    for result in objects_in(done[-1]["result"]):
        if found := RESULTS.get(str(result.get("type"))):
            value = object_in(result.get("value")).get(found[0])
            values.setdefault(found[1], []).extend(value if isinstance(value, list) else [value])
    if not values:
        raise ValueError("its annotation holds spans or boxes, and only choices, numbers and texts are read")
    cells = {column: own[0] if len(own) == 1 else own for column, own in values.items()}
    return [{"id": record.get("id")} | object_in(record["data"]) | cells]


LABEL_STUDIO = Dialect(
    read_label_studio,
    "It is read as Label Studio's export, with each task's last annotation.",
    is_annotation=True,
)
