"""Sampling and converting rows, and reading and changing their messages."""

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


def messages_of(row: Row) -> list[Message]:
    """Every message of a row, whatever its shape."""
    return row.get("messages") or [*row.get("prompt", ()), *judged_turns(row)]


def judged_turns(row: Row) -> list[Message]:
    """The answers of a row that opens with a prompt."""
    return [*row.get("chosen", ()), *row.get("rejected", ()), *row.get("completion", ())]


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
