"""LangChain's messages, which have a type in place of a role, and may keep their fields under data or kwargs."""

from ..dialect import Dialect, object_in, objects_in, rewrite_turns
from ..types import Record


def read_langchain_turn(turn: Record) -> list[Record]:
    fields = object_in(turn.get("data") or turn.get("kwargs")) or turn
    kind = fields.get("type", turn.get("type"))
    if kind not in ("system", "human", "ai", "tool") or "content" not in fields or "role" in fields:
        return [turn]
    extra = object_in(fields.get("additional_kwargs"))
    calls = objects_in(fields.get("tool_calls")) or extra.get("tool_calls")
    return [extra | fields | {"role": kind, "tool_calls": calls}]


def read_langchain(record: Record) -> list[Record]:
    return [rewrite_turns(record, read_langchain_turn)]


LANGCHAIN = Dialect(read_langchain, order=-2)
