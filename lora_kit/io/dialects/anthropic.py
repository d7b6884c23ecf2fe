"""Anthropic's Messages API: blocks for thinking, tool use and results, and tools with an input_schema."""

from ..dialect import Dialect, join_system_parts, objects_in, rewrite_parts, rewrite_turns, without_keys
from ..messages import join_text_parts
from ..types import Record


def read_anthropic_block(block: Record) -> Record | None:
    match block.get("type"):
        case "thinking" | "redacted_thinking":
            return {"reasoning_content": join_text_parts(block.get("thinking") or block.get("text"))}
        case "reasoning" if block.get("text"):
            return {"reasoning_content": block["text"]}
        case "tool_use":
            return {
                "tool_calls": [
                    {"id": block.get("id"), "name": block.get("name"), "arguments": block.get("input")}
                ]
            }
        case "tool_result":
            return {"role": "tool", "tool_call_id": block.get("tool_use_id"), "content": block.get("content")}
    return None


def read_anthropic_tool(tool: Record) -> Record:
    if not tool.get("input_schema"):
        return tool
    return without_keys(tool, "input_schema", "cache_control", "type") | {"parameters": tool["input_schema"]}


def read_anthropic(record: Record) -> list[Record]:
    record = rewrite_turns(record, lambda turn: rewrite_parts(turn, "content", read_anthropic_block))
    if tools := objects_in(record.get("tools")):
        record["tools"] = list(map(read_anthropic_tool, tools))
    return [join_system_parts(record, "system")]  # Bedrock gives it in parts too.


ANTHROPIC = Dialect(read_anthropic)
