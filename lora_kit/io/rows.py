"""Choosing the rows to train on and the rows to measure on."""

import json
import random
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

from .types import Message, Row

Item = TypeVar("Item")
Converted = TypeVar("Converted")


def sample_rows(rows: list[Item], limit: int | None, seed: int) -> list[Item]:
    """At most `limit` rows, drawn at random and kept in their order."""
    if limit is None or len(rows) <= limit:
        return rows
    return [rows[index] for index in sorted(random.Random(seed).sample(range(len(rows)), limit))]


def count_held_out(rows: int) -> int:
    return min(rows // 10, 200) if rows >= 20 else 0


def hold_out_rows(rows: list[Row], seed: int) -> tuple[list[Row], list[Row]]:
    """Shuffle, and set 10% aside (200 at most). No copy of such a row stays among the training rows."""
    rows = random.Random(seed).sample(rows, len(rows))
    copies = Counter(map(json.dumps, rows))
    # Rows that occur once go first, so that the copies of repeated rows are not lost to training.
    chosen = sorted(copies, key=copies.__getitem__)[: min(count_held_out(len(rows)), len(copies) // 2)]
    if not chosen:
        print("No rows are held out: that takes 20 rows, not all alike. There will be no before and after.")
    if repeats := sum(copies[key] - 1 for key in chosen):
        print(f"Left out {repeats:,} copies of held-out rows.")
    return [row for row in rows if json.dumps(row) not in chosen], list(map(json.loads, chosen))


def hold_out(rows: list[Row], seed: int) -> tuple[list[Row], list[Row]]:
    """The same for rows that may share a prompt. They stay together, or one would give the others away."""
    rows = random.Random(seed).sample(rows, len(rows))
    keys = [json.dumps(row.get("prompt", row), sort_keys=True) for row in rows]
    groups: dict[str, dict[str, Row]] = {}
    for key, row in zip(keys, rows, strict=True):
        groups.setdefault(key, {}).setdefault(json.dumps(row, sort_keys=True), row)
    copies = Counter(keys)
    held_out: list[Row] = []
    chosen = set()
    # Rows that occur once go first, so that the copies of repeated rows are not lost to training.
    for key in sorted(copies, key=lambda key: copies[key] - len(groups[key]))[: len(copies) // 2]:
        if len(held_out) < count_held_out(len(rows)):
            chosen.add(key)
            held_out += groups[key].values()
    training = [row for row, key in zip(rows, keys, strict=True) if key not in chosen]
    if not held_out:
        print("No rows are held out: that takes 20 rows, not all alike. There will be no before and after.")
    if repeats := len(rows) - len(training) - len(held_out):
        print(f"Left out {repeats:,} copies of held-out rows.")
    return training, held_out


def hold_out_chats(rows: list[Row], seed: int, by_label: bool = False) -> tuple[list[Row], list[Row]]:
    """Shuffle, and set 10% aside (200 at most). Rows that share a prompt stay on one side."""
    rows = random.Random(seed).sample(rows, len(rows))
    asked = [row["messages"][:-1] if "messages" in row else row for row in rows]
    keys = ["".join(json.dumps(prompt, ensure_ascii=False).casefold().split()) for prompt in asked]
    if len(set(keys)) < 10:  # A few prompts, such as "Write a poem", each with many answers.
        keys = list(map(json.dumps, rows))
    groups: dict[str, dict[str, Row]] = {}
    for key, row in zip(keys, rows, strict=True):
        groups.setdefault(key, {})[json.dumps(row)] = row
    copies, strata = Counter(keys), dict[str, list[str]]()
    # Rows that occur once go first, so that the copies of repeated rows are not lost to training.
    for key in sorted(copies, key=copies.__getitem__):
        row = next(iter(groups[key].values()))
        strata.setdefault(row["messages"][-1]["content"] if by_label else "", []).append(key)
    # Each label gives its share, and keeps at least half of its prompts.
    halves = [(own[: len(own) // 2], len(own)) for own in strata.values()]
    places = {key: (at + 0.5) / count for half, count in halves for at, key in enumerate(half)}
    held_out: list[Row] = []
    for key in sorted(places, key=places.__getitem__):
        if len(held_out) < count_held_out(len(rows)):
            held_out += groups.pop(key).values()
    training = [row for row, key in zip(rows, keys, strict=True) if key in groups]
    if not held_out:
        print("No rows are held out: that takes 20 rows, not all alike. There will be no before and after.")
    if repeats := len(rows) - len(training) - len(held_out):
        print(f"Left out {repeats:,} copies of held-out rows.")
    return training, held_out


def convert_each(items: Sequence[Item], convert: Callable[[Item], Converted]) -> list[Converted]:
    """Leaves out those for which `convert` raises ValueError, and says why."""
    converted, reasons = [], Counter[str]()
    for item in items:
        try:
            converted.append(convert(item))
        except ValueError as reason:
            reasons[str(reason)] += 1
    for text, count in reasons.items():
        print(f"Left out {count:,} of {len(items):,} rows: {text}.")
    if reasons and not converted:
        raise RuntimeError(f"No row can be used: {next(iter(reasons))}.")
    return converted


def require_fields(rows: list[Row], needs: str = "messages text") -> list[Row]:
    """`needs` names the fields of which a row must have one, for the task to use it."""
    if not rows:
        raise RuntimeError("No row can be used. Check the names of the columns.")
    if not rows[0].keys() & set(needs.split()):
        raise RuntimeError(
            f"These rows have {', '.join(rows[0])}, and this method needs {' or '.join(needs.split())}."
        )
    return rows


def unpair(rows: list[Row]) -> list[Row]:
    """Each pair as a good and a bad example. Rows that are labelled already stay as they are."""
    labelled: list[Row] = []
    for row in rows:
        if "chosen" in row:
            shared: Row = {"prompt": row["prompt"]}
            if "tools" in row:
                shared["tools"] = row["tools"]
            labelled.append({**shared, "completion": row["chosen"], "label": True})
            labelled.append({**shared, "completion": row["rejected"], "label": False})
        else:
            labelled.append(row)
    return labelled


def balance_labels(rows: Sequence[Row], note: Callable[[str], object] = print) -> dict[str, float]:
    """KTO's weights, where one kind of answer would drown out the other."""
    good = sum(row["label"] for row in rows)
    bad = len(rows) - good
    if not good or not bad or 0.5 <= good / bad <= 2:
        return {}
    weight = min(1000, round(max(good / bad, bad / good), 2))
    note(f"With {good:,} good and {bad:,} bad answers, each of the rarer kind weighs {weight:g}.")
    return {"desirable_weight" if good < bad else "undesirable_weight": weight}


def _conversation(row: Row) -> list[Message]:
    return row.get("messages") or row.get("prompt") or []


def first_prompt(row: Row) -> str:
    """The text of a row's first user message, or the start of its plain text."""
    asked = [message["content"] for message in _conversation(row) if message["role"] == "user"]
    return asked[0] if asked else row.get("text", "Hello")[:100]


def system_message(row: Row) -> list[Message]:
    return [message for message in _conversation(row)[:1] if message["role"] == "system"]


def usual_system_prompt(rows: list[Row]) -> str:
    """The system message of most rows, or "". The model does best with the one that it was trained with."""
    openings = Counter("".join(message["content"] for message in system_message(row)) for row in rows)
    [(text, count)] = openings.most_common(1)
    return text if 2 * count > len(rows) else ""


def add_system_prompt(rows: list[Row], system_prompt: str) -> list[Row]:
    """Start each conversation with the system prompt, unless it has its own."""
    changed = list(rows)
    for at, row in enumerate(rows):
        turns = row.get("messages") or row.get("prompt")
        if system_prompt and turns and turns[0]["role"] != "system":
            turns = [{"role": "system", "content": system_prompt}, *turns]
            changed[at] = {**row, "messages": turns} if "messages" in row else {**row, "prompt": turns}
    return changed
