"""Choosing the rows to train on and the rows to measure on."""

import json
import random
from collections import Counter
from typing import TypeVar

from .types import Message, Row

Item = TypeVar("Item")


def sample_rows(rows: list[Item], limit: int | None, seed: int) -> list[Item]:
    """At most `limit` rows, drawn at random and kept in their order."""
    if limit is None or len(rows) <= limit:
        return rows
    return [rows[index] for index in sorted(random.Random(seed).sample(range(len(rows)), limit))]


def count_held_out(rows: int) -> int:
    return min(rows // 10, 200) if rows >= 20 else 0


def hold_out(rows: list[Row], seed: int) -> tuple[list[Row], list[Row]]:
    """Shuffle, and set 10% aside (200 at most). No row that is set aside stays among the training rows."""
    rows = random.Random(seed).sample(rows, len(rows))
    # Answers to one prompt stay together: training on one would give the others away.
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


def keep_good_rows(
    rows: list[Row], left_out: dict[str, list[int]], needs: str = "messages text"
) -> list[Row]:
    """`needs` names the fields of which a row must have one, for the method to use it."""
    for reason, positions in left_out.items():
        print(f"Left out {len(positions):,} rows: {reason}.")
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
            labelled.append({"prompt": row["prompt"], "completion": row["chosen"], "label": True})
            labelled.append({"prompt": row["prompt"], "completion": row["rejected"], "label": False})
        else:
            labelled.append(row)
    return labelled


def _conversation(row: Row) -> list[Message]:
    return row.get("messages") or row.get("prompt") or []


def first_prompt(row: Row) -> str:
    asked = [message["content"] for message in _conversation(row) if message["role"] == "user"]
    return asked[0] if asked else row.get("text", "Hello")[:100]


def ask_like(row: Row, prompt: str) -> list[Message]:
    """A new conversation that opens as the row does, with its system message."""
    opening = [message for message in _conversation(row)[:1] if message["role"] == "system"]
    return [*opening, {"role": "user", "content": prompt}]


def usual_system_prompt(rows: list[Row]) -> str:
    """The system message of most rows, or "". The model does best with the one that it was trained with."""
    openings = Counter("".join(message["content"] for message in ask_like(row, "")) for row in rows)
    [(text, count)] = openings.most_common(1)
    return text if 2 * count > len(rows) else ""


def add_system_prompt(rows: list[Row], system_prompt: str) -> list[Row]:
    """Start each conversation with the system prompt, unless it has its own."""
    changed = list(rows)
    for at, row in enumerate(rows):
        if system_prompt and (turns := _conversation(row)) and turns[0]["role"] != "system":
            turns = [{"role": "system", "content": system_prompt}, *turns]
            changed[at] = {**row, "messages": turns} if "messages" in row else {**row, "prompt": turns}
    return changed
