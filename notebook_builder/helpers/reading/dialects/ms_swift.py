"""ms-swift: a turn for each tool call, and a conversation with a rejected answer beside it."""

from ..cells import parse_nested
from ..dialect import Dialect, objects_in, rewrite_turns, without_keys
from ..types import Record


def read_swift_turn(turn: Record) -> list[Record]:
    if turn.get("role") != "tool_call":
        return [turn]
    calls = parse_nested(turn.get("content"), "the tool calls")
    calls = calls if isinstance(calls, list) else [calls]
    return [without_keys(turn, "content") | {"role": "assistant", "tool_calls": calls}]


def read_ms_swift(record: Record) -> list[Record]:
    record = rewrite_turns(record, read_swift_turn)
    turns = objects_in(record.get("messages"))
    has_chosen = any(column.startswith("chosen") for column in record)
    if has_chosen or not turns or turns[-1].get("role") != "assistant":
        return [record]
    rejected = record.get("rejected_messages")
    if answer := record.get("rejected_response"):
        rejected = turns[:-1] + (objects_in(answer) or [{"role": "assistant", "content": answer}])
    if not rejected:
        return [record]
    return [
        without_keys(record, "rejected_response", "rejected_messages")
        | {"chosen": turns, "rejected": rejected}
    ]


MS_SWIFT = Dialect(read_ms_swift)
