"""Choosing the rows to measure on, so that no training row gives one of them away."""

import hashlib
import json
import random
from collections import Counter
from collections.abc import Mapping, Sequence

from ..documents.pairs import key_words
from ..io.types import Row

MAX_HELD_OUT = 200
MAX_CLASSIFIED = 1000  # A head answers quickly, and each of many labels should be seen.
MIN_VERDICT_ROWS = 20  # On fewer, no run is called better than anything.
MIN_ROWS_TO_SPLIT = 20
MIN_PASSAGES_TO_SPLIT = 5
NO_COMPARISON = "There will be no before and after."
Parts = tuple[list[Row], list[Row]]  # The training rows, and the held-out rows.


def stable_key(row: Row) -> str:
    """A hash of what a row asks. Its answer, system prompt, case and spacing do not count."""
    turns = row["messages"][:-1] if "messages" in row else row.get("prompt")
    asked: object = row
    if turns is not None:
        spoken = (turn for turn in turns if turn["role"] != "system")
        asked = [[turn["content"], *(each.get("key") for each in turn.get("media", ()))] for turn in spoken]
    folded = "".join(json.dumps(asked, ensure_ascii=False, sort_keys=True).casefold().split())
    return hashlib.sha256(folded.encode(errors="replace")).hexdigest()[:12]


def shuffled(rows: list[Row], seed: int) -> list[Row]:
    """By their content, so that other rows, or another order in the file, do not change which of two is first."""
    seen, places = Counter[str](), []
    for key in map(stable_key, rows):
        seen[key] += 1  # Or the rows of one prompt would stand together.
        places.append(hashlib.sha256(f"{seed} {key} {seen[key]}".encode()).digest())
    return [rows[at] for at in sorted(range(len(rows)), key=places.__getitem__)]


def keep_sides(rows: list[Row], parts: Parts, sides: Mapping[str, bool], seed: int) -> Parts:
    """`parts` of these rows, with each whose stable_key is in `sides` held out or trained on as that says."""
    if not sides:
        return parts
    training, held_out = ([row for row in part if stable_key(row) not in sides] for part in parts)
    pinned = [(row, sides[key]) for row in rows if (key := stable_key(row)) in sides]
    training += [row for row, is_held_out in pinned if not is_held_out]
    held_out += {json.dumps(row, sort_keys=True): row for row, is_held_out in pinned if is_held_out}.values()
    # With nothing else to learn from, measuring has to wait.
    return (shuffled(training, seed), shuffled(held_out, seed)) if training else parts


def count_held_out(rows: int, by_head: bool = False) -> int:
    """A tenth, or enough for a verdict where that is at most a quarter."""
    if rows < 4 * MIN_VERDICT_ROWS:
        return rows // 10 if rows >= MIN_ROWS_TO_SPLIT else 0
    return min(max(rows // 10, MIN_VERDICT_ROWS), MAX_CLASSIFIED if by_head else MAX_HELD_OUT)


def hold_out_groups(
    rows: list[Row],
    keys: Sequence[str],
    *,
    by_label: bool = False,
    by_head: bool = False,
    small_first: bool = True,
    keep_copies: bool = False,
) -> Parts:
    """Sets a tenth of these shuffled rows aside. Rows with the same key stay on one side.

    A held-out row's copies are dropped, unless `keep_copies`. So the groups that lose fewest go first: the
    smallest, or without `small_first` those with the fewest copies.
    """
    groups: dict[str, dict[object, Row]] = {}
    for at, (key, row) in enumerate(zip(keys, rows, strict=True)):
        groups.setdefault(key, {}).setdefault(at if keep_copies else json.dumps(row, sort_keys=True), row)
    sizes, strata = Counter(keys), dict[str, list[str]]()
    for key in sorted(groups, key=lambda key: sizes[key] - (0 if small_first else len(groups[key]))):
        first = next(iter(groups[key].values()))
        strata.setdefault(first["messages"][-1]["content"] if by_label else "", []).append(key)
    # Each label gives its share, and keeps at least half of its groups.
    places = {
        key: (at + 0.5) / len(own) for own in strata.values() for at, key in enumerate(own[: len(own) // 2])
    }
    held_out: list[Row] = []
    for key in sorted(places, key=places.__getitem__):
        if len(held_out) < count_held_out(len(rows), by_head):
            held_out += groups.pop(key).values()
    training = [row for row, key in zip(rows, keys, strict=True) if key in groups]
    return training, held_out


def choose_sections(rows: list[Row], seed: int) -> set[int]:
    """The places of the passages to hold out: whole documents, else whole sections, else the end of the text."""
    if len(rows) < MIN_PASSAGES_TO_SPLIT:
        return set()
    wanted = max(1, min(len(rows) // 10, MAX_HELD_OUT))
    for by_section in (False, True):
        groups: dict[tuple[str, str], list[int]] = {}
        for at, row in enumerate(rows):
            groups.setdefault((row["document"], row["section"] if by_section else ""), []).append(at)
        chosen: list[int] = []
        for group in random.Random(seed).sample(list(groups.values()), len(groups)):
            if len(chosen) < wanted and len(chosen) + len(group) <= 2 * wanted:
                chosen += group
        if 2 * len(chosen) >= wanted:
            return set(chosen)
    return set(range(len(rows) - wanted, len(rows)))


def choose_wordings(rows: list[Row]) -> set[int]:
    """The places of the questions to hold out: one of each sentence that has several."""
    groups: dict[str, list[int]] = {}
    for at, row in enumerate(rows):
        groups.setdefault(row.get("source_sentence") or row["messages"][-1]["content"], []).append(at)
    answers = [
        key_words(row["messages"][-1]["content"]) - key_words(row["messages"][-2]["content"]) for row in rows
    ]
    chosen: list[int] = []
    for group in sorted(groups.values(), key=lambda group: len(group) < 3):
        taught = (at for at in group if any(answers[at] & answers[other] for other in group if other != at))
        chosen += list(taught)[:1] if len(group) < 50 else group[:1]
    return set(chosen[: min(MAX_HELD_OUT, len(rows) // 6)])
