"""JSON answers that only copy words from their input. Such a value can take the place of another of its key."""

import json
import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..io.answer_kinds import JSON_STRING, json_leaves, parse_json
from ..io.types import Row

SAMPLE_ROWS = 400
MIN_VALUES = 30
COPIED_SHARE = 0.95  # Of the rows. The others stay as they are.
INSTRUCTION_SHARE = 0.9  # A value that stands in this share of the inputs is a word of their instruction.
SWAP_CHANCE = 0.7  # For each value.
JSON_PART = re.compile(rf"(?P<string>{JSON_STRING})(?P<colon>\s*:)?|[{{}}]")

Keys = tuple[str, ...]  # Those that lead to a value.


def exchange(row: Row) -> tuple[str, str]:
    return row["messages"][-2]["content"], row["messages"][-1]["content"]


def is_copied(row: Row) -> bool:
    """Anything else that is learned, such as a number or reasoning, might depend on the value that is swapped."""
    if [turn["role"] for turn in row["messages"] if turn["role"] != "system"] != ["user", "assistant"]:
        return False
    if {name for name, value in row["messages"][-1].items() if value} != {"role", "content"}:
        return False
    text, answer = exchange(row)
    values = json_leaves(parsed := parse_json(answer))
    return parsed is not None and all(
        each is None or (isinstance(each, str) and each in text) for each in values
    )


def suits_swapping(rows: Sequence[Row]) -> bool:
    """A single key may hold the answer to a question, and few values may be a list to choose from."""
    rows = rows[:: len(rows) // SAMPLE_ROWS + 1]
    copied = list(filter(is_copied, rows))
    values, texts = CopiedValues(copied), [exchange(row)[0] for row in copied]
    distinct = {value for own in values.by_keys.values() for value in own}
    if len(copied) < COPIED_SHARE * len(rows) or len(values.by_keys) < 2 or len(distinct) < MIN_VALUES:
        return False
    if any(sum(value in text for text in texts) >= INSTRUCTION_SHARE * len(texts) for value in distinct):
        return False
    chance = random.Random(0)
    return sum(values.swap(row, chance) != row for row in copied) > len(rows) / 2


def values_of(answer: str) -> Iterator[tuple[Keys, re.Match[str]]]:
    """Each string that is no key."""
    keys: list[str] = []
    for found in JSON_PART.finditer(answer):
        if found[0] == "{":
            keys.append("")
        elif found[0] == "}":
            keys.pop()
        elif found["colon"]:
            keys[-1] = found["string"]
        elif found[0] != '""':
            yield tuple(keys), found


def stands_once(value: str, text: str) -> bool:
    """And not inside a word. Other scripts go by character, as many have no spaces."""
    whole = rf"(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9])"
    return text.count(value) == 1 and bool(re.search(whole, text))


class CopiedValues:
    """Those of the rows, by their keys."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.by_keys = defaultdict[Keys, list[str]](list)
        answers = [exchange(row)[1] for row in rows]
        self.escapes = all(map(str.isascii, answers))
        for answer in answers:
            for keys, found in values_of(answer):
                self.by_keys[keys].append(json.loads(found[0]))

    def swap(self, row: Row, chance: random.Random) -> Row:
        """The row with other rows' values, in both its input and its answer."""
        text, answer = exchange(row)
        for keys, found in reversed(list(values_of(answer))):  # From the end, so that the places stay true.
            old, new = json.loads(found[0]), chance.choice(self.by_keys[keys])
            others = [json.loads(each[0]) for _, each in values_of(answer) if each.span() != found.span()]
            changed = text.replace(old, new)
            overlaps = any(each in old or each not in changed for each in others)
            if stands_once(old, text) and new not in text and not overlaps and chance.random() < SWAP_CHANCE:
                written = json.dumps(new, ensure_ascii=self.escapes)
                text, answer = changed, answer[: found.start()] + written + answer[found.end() :]
        *system, asked, answered = row["messages"]
        return {**row, "messages": [*system, {**asked, "content": text}, {**answered, "content": answer}]}
