"""Amazon Bedrock's Converse API: parts named toolUse, toolResult and reasoningContent, and a toolConfig."""

from ..cells import cell_text
from ..dialect import Dialect, object_in, objects_in, rewrite_parts, rewrite_turns
from ..types import Record


def read_bedrock_part(part: Record) -> Record | None:
    if call := object_in(part.get("toolUse")):
        return {
            "tool_calls": [
                {"id": call.get("toolUseId"), "name": call.get("name"), "arguments": call.get("input")}
            ]
        }
    if result := object_in(part.get("toolResult")):
        texts = [
            cell_text(item.get("text") or item.get("json")) for item in objects_in(result.get("content"))
        ]
        return {"role": "tool", "tool_call_id": result.get("toolUseId"), "content": "".join(texts)}
    if reasoning := object_in(part.get("reasoningContent")):
        return {"reasoning_content": object_in(reasoning.get("reasoningText")).get("text")}
    return None


def read_bedrock_tool(tool: Record) -> Record:
    spec = dict(object_in(tool.get("toolSpec")))
    schema = object_in(spec.pop("inputSchema", None))
    return spec | {"parameters": schema.get("json", {})}


def read_bedrock(record: Record) -> list[Record]:
    record = rewrite_turns(record, lambda turn: rewrite_parts(turn, "content", read_bedrock_part))
    if tools := objects_in(object_in(record.get("toolConfig")).get("tools")):
        del record["toolConfig"]
        record["tools"] = list(map(read_bedrock_tool, tools))
    return [record]


BEDROCK = Dialect(read_bedrock)
