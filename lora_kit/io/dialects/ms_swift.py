"""ms-swift: a turn for each tool call, and a conversation with a rejected answer beside it."""

from ..cells import parse_nested
from ..dialect import Dialect, objects_in, rewrite_turns, without_keys
from ..messages import ROLE_NAMES
from ..types import Record


def read_swift_turn(turn: Record) -> list[Record]:
    if "tool_call" not in (turn.get("role"), turn.get("from")):
        return [turn]
    calls = parse_nested(turn.get("content") or turn.get("value"), "the tool calls")
    calls = calls if isinstance(calls, list) else [calls]
    return [without_keys(turn, "content", "from", "value") | {"role": "assistant", "tool_calls": calls}]


def read_ms_swift(record: Record) -> list[Record]:
    record = rewrite_turns(record, read_swift_turn)
    column = next(filter(record.get, ("rejected_messages", "rejected_response", "rejected")), "")
    turns = objects_in(record.get("messages") or record.get("conversations"))
    if not column or not turns or any(name.startswith("chosen") for name in record):
        return [record]
    if ROLE_NAMES.get(str(turns[-1].get("role") or turns[-1].get("from"))) != "assistant":
        return [record]
    rejected = objects_in(record[column]) or [{"role": "assistant", "content": record[column]}]
    if rejected[0] != turns[0]:  # It is only the answer.
        rejected = turns[:-1] + rejected
    return [without_keys(record, column) | {"chosen": turns, "rejected": rejected}]


MS_SWIFT = Dialect(read_ms_swift)
