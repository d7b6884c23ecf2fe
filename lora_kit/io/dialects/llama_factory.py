"""LLaMA-Factory: parts with a type and a value, and reasoning in front of a function call."""

import re

from ..cells import parse_nested
from ..dialect import Dialect, rewrite_parts, rewrite_turns
from ..types import Record


def read_typed_part(part: Record) -> Record | None:
    if part.get("value") is None:
        return None
    match part.get("type"):
        case "text":
            return {"type": "text", "text": part["value"]}
        case "reasoning":
            return {"reasoning_content": part["value"]}
        case "tool_call":
            calls = parse_nested(part["value"], "the tool calls")
            return {"tool_calls": calls if isinstance(calls, list) else [calls]}
    return None


def read_llama_factory_turn(turn: Record) -> list[Record]:
    key = "value" if "value" in turn else "content"
    if "function_call" not in (turn.get("from"), turn.get("role")) or not isinstance(turn.get(key), str):
        return rewrite_parts(turn, "content", read_typed_part)
    text = str(turn[key])
    if thought := re.match(r"\s*<think>(.*?)</think>", text, re.DOTALL):
        turn, text = turn | {"reasoning_content": thought[1].strip()}, text[thought.end() :]
    if calls := re.findall(r"<tool_call>(.*?)</tool_call>", text, re.DOTALL):
        text = f"[{','.join(calls)}]" if len(calls) > 1 else calls[0]
    return [turn | {key: text}]


def read_llama_factory(record: Record) -> list[Record]:
    return [rewrite_turns(record, read_llama_factory_turn)]


LLAMA_FACTORY = Dialect(read_llama_factory)
