"""Keeping the evaluation rows out of training."""

import json
from collections.abc import Sequence
from itertools import accumulate

from .types import Message, Row

MIN_PROMPTS = 10  # Fewer are instructions such as "Write a poem", which many different rows share.


def turn_key(turn: Message) -> int:
    """Case and spacing do not count, nor does the name of an image or an audio clip."""
    text = "".join(turn["content"].casefold().split())
    files = tuple(each.get("key") for each in turn.get("media", ()))
    calls = repr([call.get("function") for call in turn.get("tool_calls", ())])
    return hash((turn["role"], text, files, calls))


def content_key(row: Row) -> int:
    """Equal for the copies of a row, whatever their system messages."""
    if "text" in row:
        return turn_key({"role": "", "content": row["text"]})
    turns = row.get("messages") or row["prompt"]
    answers = json.dumps([row.get(name) for name in ("chosen", "rejected", "completion", "answer")])
    return hash((answers, *(turn_key(turn) for turn in turns if turn["role"] != "system")))


def prompt_keys(row: Row) -> list[int]:
    """One for each answer, of all that comes before it. A row with an image or an audio clip goes by that alone."""
    if "text" in row:
        return [content_key(row)]
    turns = row.get("messages") or [*row["prompt"], {"role": "assistant", "content": ""}]
    if files := [each.get("key") for turn in turns for each in turn.get("media", ())]:
        return [hash(files[0])]
    before = accumulate(map(turn_key, turns), lambda earlier, key: hash((earlier, key)), initial=0)
    keys = [key for key, turn in zip(before, turns, strict=False) if turn["role"] == "assistant"]
    return keys or [content_key(row)]


def find_overlap(train_rows: Sequence[Row], eval_rows: Sequence[Row]) -> set[int]:
    """The places of the training rows that repeat an evaluation row, or that answer its prompt."""
    contents = set(map(content_key, eval_rows))
    copies = {at for at, row in enumerate(train_rows) if content_key(row) in contents}
    measured = {prompt_keys(row)[-1] for row in eval_rows}
    trained = list(map(prompt_keys, train_rows))
    same_prompt = {at for at, keys in enumerate(trained) if not measured.isdisjoint(keys)}
    few_prompts = len({keys[-1] for keys in trained}) < MIN_PROMPTS
    if few_prompts or len(same_prompt - copies) > len(train_rows) / 2:
        return copies
    return copies | same_prompt


def without_overlap(train_rows: list[Row], eval_rows: Sequence[Row]) -> list[Row]:
    """The training rows, less those that would give an evaluation row away."""
    overlap = find_overlap(train_rows, eval_rows)
    if overlap and len(overlap) == len(train_rows):
        raise RuntimeError("Every training row is in the evaluation data too. Measure on other rows.")
    if overlap:
        print(
            f"Left out {len(overlap):,} of {len(train_rows):,} training rows: the evaluation data has them too."
        )
    return [row for at, row in enumerate(train_rows) if at not in overlap]
