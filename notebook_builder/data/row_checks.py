"""Faults in rows that show without a tokenizer: repeats, turn order and garbled text."""

import re
from collections.abc import Hashable, Iterator
from functools import lru_cache

from lora_kit.io.types import Message, Row
from lora_kit.tokens.encoders import ANSWERS

from ..recipe import Problem
from .lengths import messages_of, unusual_rows
from .records import Source, about_rows, list_numbers
from .text_checks import check_texts

__all__ = ["check_rows", "list_numbers"]

# UTF-8 that was once read as cp1252, the sign for a lost letter, NUL, and terminal colour codes.
GARBLED = re.compile("Ã[\xa1-\xbf]|â€|\ufffd|\x00|\x1b")
RowKey = tuple[Hashable, Hashable]  # Hashes of what is asked (None for plain text), and of the answer.


def check_rows(train: Source, evaluation: Source | None = None) -> list[Problem]:
    return list(_check(train, evaluation))


@lru_cache(maxsize=2)
def _check(train: Source, evaluation: Source | None) -> tuple[Problem, ...]:
    problems = [*_repeats(train), *_turn_order(train), *_garbled(train), *_judgements(train)]
    problems += [*check_texts(train), *_not_as_marked(train)]
    if evaluation:
        problems += [*_repeats(evaluation), *_turn_order(evaluation), *check_texts(evaluation)]
    return tuple(problems)


def _row_key(row: Row) -> RowKey:
    if "text" in row:
        return None, hash(row["text"])
    if "messages" not in row:
        return hash(repr(row["prompt"])), hash(
            repr([value for name, value in row.items() if name != "prompt"])
        )
    turns = [(turn["role"], turn["content"]) if len(turn) == 2 else repr(turn) for turn in row["messages"]]
    return hash((repr(row.get("tools")), *turns[:-1])), hash(turns[-1])


def _repeats(source: Source) -> Iterator[Problem]:
    first_of_row: dict[int, int] = {}
    first_of_prompt: dict[Hashable, int] = {}
    repeats: dict[int, int] = {}
    rivals: dict[int, int] = {}
    for at, key in enumerate(map(_row_key, source.rows)):
        if (first := first_of_row.setdefault(hash(key), at)) != at:
            repeats[at] = first
        elif (
            source.shape in ("messages", "prompts", "classes")
            and (first := first_of_prompt.setdefault(key[0], at)) != at
        ):
            rivals[at] = first

    def describe(found: dict[int, int], fault: str) -> str:
        later, earlier = (source.numbers[at] for at in next(iter(found.items())))
        example = f"Compare {list_numbers([earlier, later], source.unit)}."
        return f"{about_rows(source, [source.numbers[at] for at in found], fault)} {example}"

    if repeats:
        message = describe(repeats, "the same content as an earlier one")
        yield Problem("warning", source.key, f"{message} Duplicates are kept, so they count more than once.")
    if rivals:
        yield Problem("notice", source.key, describe(rivals, "an earlier row's prompt but another answer"))


def _turn_order(source: Source) -> Iterator[Problem]:
    faults: dict[str, list[int]] = {}
    if source.shape not in ("text", "passages", "classes"):
        for number, row in zip(source.numbers, source.rows, strict=True):
            answer = row.get("chosen") or row.get("completion") or [{"role": "assistant"}]
            if fault := _order_fault(row.get("messages") or row["prompt"] + answer):
                faults.setdefault(fault, []).append(number)
    for fault, numbers in faults.items():
        yield Problem("warning", source.key, about_rows(source, numbers, f"broken turn order ({fault})"))


def _garbled(source: Source) -> Iterator[Problem]:
    found: dict[int, str] = {}
    for at, row in enumerate(source.rows):
        text = row.get("text") or "".join(
            [message["content"] for message in messages_of(row)] + [row.get("answer", "")]
        )
        if (not text.isascii() or "\x00" in text or "\x1b" in text) and (match := GARBLED.search(text)):
            found[at] = text[max(0, match.start() - 10) : match.end() + 10]
    if found:
        fault = f"garbled characters, as in {next(iter(found.values()))!r}"
        message = about_rows(source, [source.numbers[at] for at in found], fault)
        yield Problem("warning", source.key, f"{message} The model would learn them as they are.")


def _judgements(source: Source) -> Iterator[Problem]:
    """Pairs and labels that say nothing, or that contradict an earlier row."""
    if source.shape not in ("preference", "labels"):
        return
    same, contrary, seen = [], [], set()
    said: object
    opposite: object
    for number, row in zip(source.numbers, source.rows, strict=True):
        if source.shape == "labels":
            said, opposite = ((row["completion"], label) for label in (row["label"], not row["label"]))
        else:
            said, opposite = (row["chosen"], row["rejected"]), (row["rejected"], row["chosen"])
        if said == opposite:
            same.append(number)
        elif repr((row["prompt"], opposite)) in seen:
            contrary.append(number)
        seen.add(repr((row["prompt"], said)))
    if same:
        message = f"{about_rows(source, same, 'the same answer on both sides')} They teach nothing."
        yield Problem("error" if len(same) == source.total else "warning", source.key, message)
    if contrary:
        message = (
            f"{about_rows(source, contrary, 'the opposite verdict to an earlier one')} The two cancel out."
        )
        yield Problem("warning", source.key, message)


def _not_as_marked(source: Source) -> Iterator[Problem]:
    """What the data asks for, and training cannot do."""
    weighted = [
        number
        for number, row in unusual_rows(source)
        if any(message.get("weight") for message in row.get("messages", ()))
    ]
    judged = zip(source.numbers, source.rows, strict=True) if source.shape in ("preference", "labels") else ()
    mixed = [
        number
        for number, row in judged
        if any(message["role"] != "assistant" for side in ANSWERS for message in row.get(side, ()))
    ]
    if weighted:
        message = about_rows(source, weighted, "an answer whose weight is neither 0 nor 1")
        yield Problem("warning", source.key, f"{message} It is trained like the rest.")
    if mixed:
        message = about_rows(source, mixed, "a user's or a tool's turn inside an answer")
        yield Problem("warning", source.key, f"{message} That turn is judged too. Move it into the prompt.")


def _order_fault(messages: list[Message]) -> str | None:
    previous, called = None, False
    for message in messages:
        role = message["role"]
        if role == "system" and previous:
            return "a system message after the start"
        if role == "assistant" and previous in (None, "system"):
            return "the assistant speaks before the user"
        if role == "tool" and not called:
            return "a tool result that follows no tool call"
        if role == previous and role != "tool":
            return f"two {role} messages in a row"
        previous, called = role, role == "tool" or "tool_calls" in message
    return (
        None if previous == "assistant" else "the last message is not the assistant's, so it teaches nothing"
    )
