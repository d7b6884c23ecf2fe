"""Choosing the rows to train on and the rows to measure on."""

import json
import random
from collections import Counter
from typing import Any


def sample_rows(rows: list[Any], limit: int | None, seed: int) -> list[Any]:
    """At most `limit` rows, drawn at random and kept in their order."""
    if limit is None or len(rows) <= limit:
        return rows
    return [rows[index] for index in sorted(random.Random(seed).sample(range(len(rows)), limit))]


def count_held_out(rows: int) -> int:
    return min(rows // 10, 200) if rows >= 20 else 0


def hold_out(rows: list[dict[str, Any]], seed: int) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Shuffle, and set 10% aside (200 at most). No row that is set aside stays among the training rows."""
    rows = random.Random(seed).sample(rows, len(rows))
    keys = [json.dumps(row, sort_keys=True) for row in rows]
    copies = Counter(keys)
    # Rows that occur once go first, so that the copies of repeated rows are not lost to training.
    chosen = sorted(copies, key=copies.__getitem__)[: min(count_held_out(len(rows)), len(copies) // 2)]
    held_out = {key: rows[keys.index(key)] for key in chosen}
    training = [row for row, key in zip(rows, keys, strict=True) if key not in held_out]
    if not held_out:
        print("No rows are held out: that takes 20 rows, not all alike. There will be no before and after.")
    if repeats := len(rows) - len(training) - len(held_out):
        print(f"Left out {repeats:,} copies of held-out rows.")
    return training, list(held_out.values())


def keep_good_rows(rows: list[dict[str, Any]], left_out: dict[str, list[int]]) -> list[dict[str, Any]]:
    for reason, positions in left_out.items():
        print(f"Left out {len(positions):,} rows: {reason}.")
    if not rows:
        raise RuntimeError("No row can be used. Check the names of the columns.")
    if not {"messages", "text"} & rows[0].keys():
        raise RuntimeError("These rows are preferences or labels, which supervised training cannot use.")
    return rows


def first_prompt(row: dict[str, Any]) -> str:
    asked = [message["content"] for message in row.get("messages", []) if message["role"] == "user"]
    return asked[0] if asked else row.get("text", "Hello")[:100]


def ask_like(row: dict[str, Any], prompt: str) -> list[dict[str, Any]]:
    """A new conversation that opens as the row does, with its system message."""
    opening = [message for message in row.get("messages", [])[:1] if message["role"] == "system"]
    return [*opening, {"role": "user", "content": prompt}]


def usual_system_prompt(rows: list[dict[str, Any]]) -> str:
    """The system message of most rows, or "". The model does best with the one that it was trained with."""
    openings = Counter("".join(message["content"] for message in ask_like(row, "")) for row in rows)
    [(text, count)] = openings.most_common(1)
    return text if 2 * count > len(rows) else ""


def add_system_prompt(rows: list[dict[str, Any]], system_prompt: str) -> list[dict[str, Any]]:
    """Start each conversation with the system prompt, unless it has its own."""
    system = {"role": "system", "content": system_prompt}
    return [
        {**row, "messages": [system, *row["messages"]]}
        if system_prompt and "messages" in row and row["messages"][0]["role"] != "system"
        else row
        for row in rows
    ]
