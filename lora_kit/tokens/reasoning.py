"""An answer's reasoning, which data sets and chat templates each keep in a place of their own."""

import re
from collections.abc import Iterable
from typing import cast

from ..io.types import Message, Row

REASONING_FIELDS = ("reasoning_content", "thinking", "reasoning")


def split_reasoning(answer: Message) -> tuple[str, str]:
    """Its reasoning and its reply. Tags in the middle of a sentence are part of the reply."""
    content = answer["content"]
    for field in REASONING_FIELDS:
        if answer.get(field):
            return str(answer.get(field)), content
    thought, closed, reply = content.partition("</think>")
    # Where the prompt opened the reasoning, saved answers lack the opening tag.
    unopened = "<think>" not in thought and re.match(r" *\n", reply)
    if closed and (thought.lstrip().startswith("<think>") or unopened):
        return thought.strip().removeprefix("<think>").strip(), reply.lstrip()
    return "", content


def holds_reasoning(rows: Iterable[Row]) -> bool:
    """Whether any message of the rows has reasoning before its answer."""
    parts = (row.get(name) for row in rows for name in ("messages", "chosen", "rejected", "completion"))
    turns = (turn for part in parts for turn in cast(list[Message], part or []))
    return any(split_reasoning(turn)[0] for turn in turns if turn["role"] == "assistant")


def think_if_rows_do(template_kwargs: dict[str, object], rows: Iterable[Row]) -> None:
    """Turn enable_thinking on if the rows' answers hold reasoning."""
    if holds_reasoning(rows):
        template_kwargs["enable_thinking"] = True
        print("Thinking is on, since the answers hold reasoning.")


def place_reasoning(message: Message, field: str) -> Message:
    """The message with its reasoning in the field that a template reads, if it reads any."""
    if message["role"] != "assistant" or not field:
        return message
    thought, reply = split_reasoning(message)
    placed = {key: value for key, value in message.items() if key not in REASONING_FIELDS}
    # Given the field, even an empty one, Qwen's templates no longer cut the reply at </think>.
    if thought or ("</think>" in reply and field == "reasoning_content"):
        placed[field] = thought
    return cast(Message, placed | {"content": reply})


def without_reasoning(message: Message) -> Message:
    """Words beside a tool call go too: some templates treat them as reasoning."""
    bare = {key: value for key, value in message.items() if key not in REASONING_FIELDS}
    return cast(Message, bare | {"content": ""} if "tool_calls" in message else bare)
