"""Lists and objects inside a text cell: as JSON, or as Python, pandas and `datasets` print them."""

import ast
import json
import re
from contextlib import suppress

from ..cells import parse_nested
from ..column_finder import fold_name
from ..dialect import Dialect, object_in, objects_in
from ..types import Record

# In other columns, JSON that is not a conversation is the text to train on.
STRUCTURED_COLUMNS = (
    "messages conversation conversations contents tools functions history instances completions "
    "rewardmodel systeminstruction"
)
PRINTED_TOKEN = re.compile(
    r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+"|,\s*dtype=[^)]*|[\w.]+\(|[\w.+-]+|\S""", re.DOTALL
)


def parse_printed(text: str) -> object:
    """NumPy prints arrays without commas, and nested ones as array([...], dtype=object)."""
    tokens = ["("]
    for token in PRINTED_TOKEN.findall(text):
        if token[0] == "," and token != ",":
            continue
        if tokens[-1] not in "[{(,:" and token not in "]}),:":
            tokens.append(",")
        tokens.append("(" if token.endswith("(") else "None" if token == "nan" else token)
    return ast.literal_eval("".join(tokens) + ")")


def parse_cell(text: str) -> object:
    """The text itself if it is neither JSON nor printed."""
    with suppress(ValueError, RecursionError):
        json.loads(text)
        return parse_nested(text, "the cells")
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return parse_nested(json.dumps(parse_printed(text)), "the cells")
    return text


def holds_turns(value: object) -> bool:
    turns = objects_in(object_in(value).get("messages", value))
    spoken = [turn for turn in turns if turn.keys() & {"content", "value", "parts", "tool_calls"}]
    return bool(spoken) and all("role" in turn or "from" in turn for turn in spoken)


def read_printed_cells(record: Record) -> list[Record]:
    changed = dict(record)
    for column, cell in record.items():
        if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
            is_squad = column == "answers" and "answer_start" in cell
            structured = is_squad or fold_name(column) in STRUCTURED_COLUMNS.split()
            if structured or re.search(r"""["'](role|from)["']""", cell):
                value = parse_cell(cell)
                changed[column] = value if structured or holds_turns(value) else cell
    return [changed]


PRINTED_CELLS = Dialect(read_printed_cells, order=-3)
