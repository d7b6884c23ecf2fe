"""OpenAI beyond plain messages: whole requests and completions, and the items of the Responses API."""

from ..dialect import Dialect, object_in, objects_in, rewrite_turns
from ..types import Record


def read_response_item(item: Record) -> list[Record]:
    match item.get("type"):
        case "function_call" if item.get("call_id"):
            call = {"id": item["call_id"], "name": item.get("name"), "arguments": item.get("arguments")}
            return [{"role": "assistant", "tool_calls": [call]}]
        case "function_call_output":
            return [{"role": "tool", "tool_call_id": item.get("call_id"), "content": item.get("output")}]
        case "reasoning" if "summary" in item:
            parts = objects_in(item.get("content") or item["summary"])
            text = "\n\n".join(str(part.get("text", "")) for part in parts)
            return [{"role": "assistant", "reasoning_content": text}]
    return [item]


def read_openai(record: Record) -> list[Record]:
    changed = dict(record)
    for column, cell in record.items():
        inside = object_in(cell)
        if column in ("input", "request", "body") and objects_in(inside.get("messages")):
            changed[column] = inside["messages"]
            if inside.get("tools"):
                changed["tools"] = inside["tools"]
        elif (choices := objects_in(inside.get("choices"))) and object_in(choices[0].get("message")):
            changed[column] = [choices[0]["message"]]
    if "instructions" in record and any("role" in item for item in objects_in(record.get("input"))):
        changed["system"] = changed.pop("instructions")
    return [rewrite_turns(changed, read_response_item)]


OPENAI = Dialect(read_openai, order=-2)
