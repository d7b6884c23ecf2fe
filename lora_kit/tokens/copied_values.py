"""JSON answers that only copy words from their input. Such a value can take the place of another of its key."""

import json
import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from ..io.answer_kinds import JSON_STRING, json_leaves, parse_json
from ..io.types import Row

MAX_ROWS = 3200  # More rows train for one epoch, and are not learned by heart.
SAMPLE_ROWS = 400
MIN_VALUES = 30
COPIED_SHARE = 0.95  # Of the rows. The others stay as they are.
INSTRUCTION_SHARE = 0.9  # A value that stands in this share of the inputs is a word of their instruction.
SWAP_CHANCE = 0.7  # For each value.
RIVALLED_SHARE = 0.2  # Of a key's values.
JSON_PART = re.compile(rf"(?P<string>{JSON_STRING})(?P<colon>\s*:)?|[{{}}]")

Keys = tuple[str, ...]  # Those that lead to a value.


class Value(NamedTuple):
    keys: Keys
    text: str
    start: int  # In the answer, with its quotes.
    end: int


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
    if len(rows) > MAX_ROWS:
        return False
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


def values_of(answer: str) -> Iterator[Value]:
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
            yield Value(tuple(keys), json.loads(found[0]), *found.span())


def stands_in(value: str, text: str) -> bool:
    """And not inside a word. Other scripts go by character, as many have no spaces."""
    return value in text and bool(re.search(rf"(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9])", text))


def form_of(text: str) -> str:
    """Two dates or two prices have the same."""
    return re.sub(r"\d+", "0", text)


class CopiedValues:
    """Those of the rows, by their keys."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.by_keys = defaultdict[Keys, list[str]](list)
        exchanges = list(map(exchange, rows))
        self.escapes = all(answer.isascii() for _, answer in exchanges)
        for _, answer in exchanges:
            for value in values_of(answer):
                self.by_keys[value.keys].append(value.text)
        self.forms = {keys: set(map(form_of, values)) for keys, values in self.by_keys.items()}
        rivalled = defaultdict[Keys, list[bool]](list)
        for text, answer in exchanges[:: len(exchanges) // SAMPLE_ROWS + 1]:
            for value in (values := list(values_of(answer))):
                rivalled[value.keys].append(self.has_rival(value, values, text))
        # Where rivals are common, other rows have some that no answer names.
        self.chosen_keys = {keys for keys, found in rivalled.items() if fmean(found) > RIVALLED_SHARE}

    def has_rival(self, value: Value, values: list[Value], text: str) -> bool:
        """Whether more of the text could stand under its keys. The value may then decide, as the latest date does."""
        forms = self.forms[value.keys]
        for each in sorted(values, key=lambda each: -len(each.text)):
            if each == value or form_of(each.text) not in forms:
                text = text.replace(each.text, "\0")
        rest = form_of(text)
        return any(stands_in(form, rest) for form in forms)

    def swap(self, row: Row, chance: random.Random) -> Row:
        """The row with other rows' values, in both its input and its answer."""
        text, answer = given = exchange(row)
        values = list(values_of(answer))
        now = [value.text for value in values]
        for at, value in reversed(list(enumerate(values))):  # From the end, so that the places stay true.
            old, new = value.text, chance.choice(self.by_keys[value.keys])
            changed = text.replace(old, new)
            overlaps = any(each in old or each not in changed for each in now[:at] + now[at + 1 :])
            fits = text.count(old) == 1 and stands_in(old, text) and new not in text and not overlaps
            is_chosen = value.keys in self.chosen_keys or self.has_rival(value, values, given[0])
            if fits and chance.random() < SWAP_CHANCE and not is_chosen:
                written = json.dumps(new, ensure_ascii=self.escapes)
                text, answer, now[at] = changed, answer[: value.start] + written + answer[value.end :], new
        *system, asked, answered = row["messages"]
        return {**row, "messages": [*system, {**asked, "content": text}, {**answered, "content": answer}]}
