"""Lists and objects inside a text cell: as JSON, or as Python, pandas and `datasets` print them."""

import re
from contextlib import suppress

from ..cells import parse_nested
from ..column_finder import fold_name
from ..dialect import Dialect, object_in, objects_in
from ..types import Record

# What such a column's text opens with, or holds. Elsewhere, JSON that is no conversation is the text to train on.
STRUCTURED_COLUMNS = {
    **dict.fromkeys(("messages", "conversation", "conversations", "contents"), r"^\[\s*\{"),
    **dict.fromkeys(("tools", "functions", "instances", "completions"), r"^\[\s*\{"),
    "answers": "answer_start",
    "rewardmodel": "ground_truth",
    "toolconfig": "toolSpec",
    "system": r"""^\[\s*\{["'](type|text)["']""",
    "systeminstruction": r"""["']parts["']""",
}


def holds_turns(value: object) -> bool:
    turns = objects_in(object_in(value).get("messages", value))
    spoken = [turn for turn in turns if turn.keys() & {"content", "value", "parts", "tool_calls"}]
    return bool(spoken) and all("role" in turn or "from" in turn for turn in spoken)


def read_printed_cells(record: Record) -> list[Record]:
    changed = dict(record)
    for column, cell in record.items():
        if isinstance(cell, str) and (text := cell.lstrip()).startswith(("[", "{")):
            mark = STRUCTURED_COLUMNS.get(fold_name(column))
            structured = mark and re.search(mark, text)
            if structured or re.search(r"""["'](role|from)["']""", text):
                with suppress(ValueError):  # The shape's reader names the fault, if the column is used.
                    value = parse_nested(text, "the cells")
                    changed[column] = value if structured or holds_turns(value) else cell
    return [changed]


PRINTED_CELLS = Dialect(read_printed_cells, order=-3)
