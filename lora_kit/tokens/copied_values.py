"""JSON answers that only copy words from their input. Such a value can take the place of another of its key."""

import json
import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..io.answer_kinds import JSON_STRING, json_leaves, parse_json
from ..io.types import Row

MAX_ROWS = 3200  # More rows train for one epoch, and are not learned by heart.
MIN_VALUES = 30
COPIED_SHARE = 0.95  # Of the rows. The others stay as they are.
SWAP_CHANCE = 0.7  # For each value.
STRING_OR_KEY = re.compile(rf"(?P<string>{JSON_STRING})(?P<colon>\s*:)?")


def exchange(row: Row) -> tuple[str, str]:
    return row["messages"][-2]["content"], row["messages"][-1]["content"]


def is_copied(row: Row) -> bool:
    """Any other value, such as a number or a summary, might depend on the one that is swapped."""
    if [turn["role"] for turn in row["messages"] if turn["role"] != "system"] != ["user", "assistant"]:
        return False
    text, answer = exchange(row)
    values = json_leaves(parsed := parse_json(answer))
    return parsed is not None and all(
        each is None or (isinstance(each, str) and each in text) for each in values
    )


def suits_swapping(rows: Sequence[Row]) -> bool:
    """A single key may hold the answer to a question, and few values may be a list to choose from."""
    copied = list(filter(is_copied, rows)) if len(rows) <= MAX_ROWS else []
    by_key = CopiedValues(copied).by_key
    distinct = {value for values in by_key.values() for value in values}
    return len(copied) >= COPIED_SHARE * len(rows) and len(by_key) > 1 and len(distinct) >= MIN_VALUES


def values_of(answer: str) -> Iterator[tuple[str, re.Match[str]]]:
    """Each string that is no key, with the last key before it."""
    key = ""
    for found in STRING_OR_KEY.finditer(answer):
        if found["colon"]:
            key = found["string"]
        elif found["string"] != '""':
            yield key, found


class CopiedValues:
    """Those of the rows, by their key."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.by_key = defaultdict[str, list[str]](list)
        answers = [exchange(row)[1] for row in rows]
        self.escapes = all(map(str.isascii, answers))
        for answer in answers:
            for key, found in values_of(answer):
                self.by_key[key].append(json.loads(found["string"]))

    def swap(self, row: Row, chance: random.Random) -> Row:
        """The row with other rows' values, in both its input and its answer."""
        text, answer = exchange(row)
        for key, found in reversed(list(values_of(answer))):  # From the end, so that the places stay true.
            old, new = json.loads(found["string"]), chance.choice(self.by_key[key])
            others = [
                json.loads(each["string"]) for _, each in values_of(answer) if each.span() != found.span()
            ]
            changed = text.replace(old, new)
            is_clear = text.count(old) == 1 and new not in text and all(each in changed for each in others)
            if is_clear and not any(each in old for each in others) and chance.random() < SWAP_CHANCE:
                written = json.dumps(new, ensure_ascii=self.escapes)
                text, answer = changed, answer[: found.start()] + written + answer[found.end() :]
        *system, asked, answered = row["messages"]
        return {**row, "messages": [*system, {**asked, "content": text}, {**answered, "content": answer}]}
