"""Gemini and Vertex AI: parts for thoughts, calls and responses, a systemInstruction, and declared functions."""

from ..cells import cell_text
from ..dialect import Dialect, join_system_parts, object_in, objects_in, rewrite_parts, rewrite_turns
from ..types import Record


def read_gemini_part(part: Record) -> Record | None:
    if part.get("thought"):
        return {"reasoning_content": part.get("text")}
    if call := object_in(part.get("functionCall") or part.get("function_call")):
        return {"tool_calls": [call]}
    if result := object_in(part.get("functionResponse") or part.get("function_response")):
        content = cell_text(result.get("response"))
        return {
            "role": "tool",
            "name": result.get("name"),
            "tool_call_id": result.get("id"),
            "content": content,
        }
    return None


def read_gemini_turn(turn: Record) -> list[Record]:
    if turn.get("parts") and turn.keys() <= {"parts", "role"} and not turn.get("role"):
        turn = turn | {"role": "user"}  # The API's default.
    return rewrite_parts(turn, "parts", read_gemini_part)


def lower_types(schema: object) -> object:
    """Gemini writes OBJECT and STRING where chat templates look for object and string."""
    if isinstance(schema, dict):
        return {
            key: value.lower() if key == "type" and isinstance(value, str) else lower_types(value)
            for key, value in schema.items()
        }
    return list(map(lower_types, schema)) if isinstance(schema, list) else schema


def read_gemini(record: Record) -> list[Record]:
    for column in ("systemInstruction", "system_instruction"):
        record = join_system_parts(record, column)
    record = rewrite_turns(record, read_gemini_turn)
    declared = [
        function
        for tool in objects_in(record.get("tools"))
        for function in objects_in(tool.get("functionDeclarations") or tool.get("function_declarations"))
    ]
    return [record | {"tools": lower_types(declared)} if declared else record]


GEMINI = Dialect(read_gemini)
