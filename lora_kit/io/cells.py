"""A record's cells as text, as nested values, or as good-or-bad labels."""

import ast
import json
import re
from collections.abc import Sequence

from .types import Record

LABEL_WORDS = {
    **dict.fromkeys(("true", "1", "1.0", "yes", "good", "desirable"), True),
    **dict.fromkeys(("false", "0", "0.0", "-1", "no", "bad", "undesirable"), False),
}


def cell_text(value: object) -> str:
    """Text stays as it is, and anything else is written out."""
    if isinstance(value, str):
        return value
    if value is None or value != value:  # NaN is how pandas writes an empty cell.
        return ""
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def fill_template(record: Record, template: str) -> str:
    """Each {column} of the template takes that column's text; {{ and }} are plain braces."""
    cells = []

    def fill(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0][0]
        cells.append(cell_text(record.get(match[1])))
        return cells[-1]

    prompt = re.sub(r"\{\{|\}\}|\{([^{}]+)\}", fill, template)
    if not "".join(cells).strip():
        raise ValueError("the prompt is empty")
    return prompt


def parse_printed(text: str) -> object:
    """As Python prints it, or NumPy: without commas, and nested arrays as array([...], dtype=object)."""
    quoted = r"""u?'(?:\\.|[^'\\])*+'|u?"(?:\\.|[^"\\])*+\""""
    tokens = ["("]
    for token in re.findall(rf"{quoted}|,\s*dtype=[^)]*|[\w.]++\(|[\w.+-]+|\S", text, re.DOTALL):
        if token[0] == "," and token != ",":
            continue
        if tokens[-1] not in "[{(,:" and token not in "]}),:":
            tokens.append(",")
        is_array = re.fullmatch(r"(array|np\.\w+)\(", token)
        tokens.append("(" if is_array else "None" if token == "nan" else token)
    return ast.literal_eval("".join(tokens) + ")")


def parse_nested(value: object, what: str) -> object:
    """A list or object that was saved as text, in JSON or as Python prints it."""
    if not isinstance(value, str):
        return value
    for parse in (json.loads, parse_printed):
        try:
            # The round trip refuses what JSON or UTF-8 cannot hold.
            return json.loads(
                json.dumps(parse(value.strip() or "null"), ensure_ascii=False).encode().decode()
            )
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    raise ValueError(f"{what} are not valid JSON")


def without_nulls(value: object) -> object:
    """Arrow gives every object the fields of all the others, as None."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value


def is_good(label: object) -> bool:
    word = cell_text(label).strip().lower()
    # A Hub data set's class names. As flags, these would take a sheet of sentiments for one of several labels.
    words = {**LABEL_WORDS, "pos": True, "positive": True, "neg": False, "negative": False}
    if word not in words:
        raise ValueError(f"the label {word!r:.40} is neither good nor bad (use true or false)")
    return words[word]


def listed_labels(cell: object) -> object:
    """The labels of an object: those that it flags with 1, or its one list. Any other cell stays as it is."""
    if isinstance(cell, str) and re.match(r"""\s*(\[\s*)?\{\s*["']""", cell):
        cell = parse_nested(cell, "the labels")
    if isinstance(cell, dict):
        values = list(cell.values())
        if all(isinstance(value, int | float) or cell_text(value).lower() in LABEL_WORDS for value in values):
            return flagged_labels(cell, list(cell))
        cell = values[0] if len(values) == 1 and isinstance(values[0], list) else cell
    if any(isinstance(each, dict | list) for each in (cell if isinstance(cell, list) else [cell])):
        raise ValueError(
            "the label is nested (data.response_column takes a path into it, such as label[0].name)"
        )
    return cell


def flagged_labels(record: Record, columns: Sequence[str]) -> list[str] | None:
    """The columns that hold a 1 or an x. People leave the others blank, but a row with only blanks has no label."""
    words = {column: cell_text(record.get(column)).strip().lower() for column in columns}
    marks = {**LABEL_WORDS, "x": True, "": False}
    for column, word in words.items():
        if word not in marks or word == "-1":  # Some data sets mark rows that were not labelled with -1.
            raise ValueError(f"{column!r:.40} holds {word!r:.40}, where a column of one label takes 0 or 1")
    return [column for column in columns if marks[words[column]]] if any(words.values()) else None
