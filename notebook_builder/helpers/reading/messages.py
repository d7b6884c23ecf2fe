"""Messages as data sets spell them, rewritten as chat templates take them."""

import re
from typing import cast

from .cells import cell_text, parse_nested
from .types import Message, Record, Row, ToolCall

ROLE_NAMES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "model", "bot", "ai", "function_call"), "assistant"),
    **dict.fromkeys(("tool", "function", "function_response", "observation", "ipython"), "tool"),
}
KEPT_MESSAGE_FIELDS = ("name", "tool_call_id", "reasoning_content", "thinking")


def make_exchange(prompt: str, answer: str, system: str) -> Row:
    if not prompt.strip() or not answer.strip():
        raise ValueError("the answer is empty" if prompt.strip() else "the prompt is empty")
    opening: list[Message] = [{"role": "system", "content": system}] if system.strip() else []
    turns: list[Message] = [{"role": "user", "content": prompt}, {"role": "assistant", "content": answer}]
    return {"messages": opening + turns}


def join_text_parts(content: object) -> str:
    if not isinstance(content, list):
        return cell_text(content)
    texts = []
    for part in content:
        if isinstance(part, dict) and part.get("text") is None:
            kind = part.get("type") or next(iter(part), "empty")
            raise ValueError(f"a message has a part of type {kind!r:.40}, and only text can be trained")
        texts.append(cell_text(part["text"] if isinstance(part, dict) else part))
    return "".join(texts)


def to_tool_call(call: object) -> ToolCall:
    call = call if isinstance(call, dict) else {}
    function = call.get("function") or call
    if not isinstance(function, dict) or not function.get("name"):
        raise ValueError("a tool call has no name")
    # Templates write the arguments as JSON themselves, so a string would be escaped twice.
    arguments = parse_nested(function.get("arguments"), "a tool call's arguments") or {}
    if not isinstance(arguments, dict):
        raise ValueError("a tool call's arguments are not a JSON object")
    call_id: ToolCall = {"id": cell_text(call["id"])} if call.get("id") else {}
    return {**call_id, "type": "function", "function": {"name": function["name"], "arguments": arguments}}


def to_message(turn: object) -> Message:
    if isinstance(turn, str) and turn.startswith("{"):  # Parquet may hold each message as JSON text.
        turn = parse_nested(turn, "the messages")
    if not isinstance(turn, dict):
        raise ValueError("a message is not an object with a role and content")
    role, text = turn.get("role"), turn.get("content")
    if len(turn) == 2 and role in ("user", "assistant") and isinstance(text, str) and text.strip():
        return {"role": role, "content": text}
    turn = {key.lower(): value for key, value in turn.items() if value is not None}
    speaker = str(turn.get("role") or turn.get("from") or turn.get("speaker") or "").strip().lower()
    if speaker not in ROLE_NAMES:
        raise ValueError(f"the role {speaker!r:.40} is unknown (use system, user, assistant or tool)")
    content = next((turn[key] for key in ("content", "value", "text", "parts") if key in turn), "")
    calls = turn.get("tool_calls") or turn.get("function_call")
    if speaker == "function_call":
        content, calls = "", content
    message: Message = {"role": ROLE_NAMES[speaker]}
    message["content"] = cell_text(content) if is_tool_result(message, content) else join_text_parts(content)
    if calls := parse_nested(calls, "the tool calls"):
        message["tool_calls"] = [
            to_tool_call(call) for call in (calls if isinstance(calls, list) else [calls])
        ]
    elif message["role"] in ("user", "assistant") and not message["content"].strip():
        raise ValueError("the prompt is empty" if message["role"] == "user" else "the answer is empty")
    return cast(
        Message, message | {key: cell_text(turn[key]) for key in KEPT_MESSAGE_FIELDS if turn.get(key)}
    )


def is_tool_result(message: Message, content: object) -> bool:
    """A tool may return a list of anything, which is not a list of text parts."""
    parts = isinstance(content, list) and all(isinstance(part, dict) and "type" in part for part in content)
    return message["role"] == "tool" and not (parts and content)


def to_messages(turns: object, system: object = None) -> list[Message]:
    turns = parse_nested(turns, "the messages")
    turns = turns.get("messages", turns) if isinstance(turns, dict) else turns
    if not turns or not isinstance(turns, list):
        raise ValueError("the messages are not a list" if turns else "there are no messages")
    messages = [m for m in map(to_message, turns) if m["role"] != "system" or m["content"].strip()]
    if cell_text(system).strip() and not any(message["role"] == "system" for message in messages):
        messages.insert(0, {"role": "system", "content": cell_text(system)})
    return messages


def to_tools(listed: object) -> list[Record]:
    tools: list[Record] = []
    for entry in listed if isinstance(listed, list) else [listed]:
        tool = parse_nested(entry, "the tools")
        if not isinstance(tool, dict):
            raise ValueError("the tools are not a list of objects")
        tools.append(tool if "function" in tool else {"type": "function", "function": tool})
    return tools


def to_turns(value: object, role: str, system: object = None) -> list[Message]:
    """A cell that holds either messages or the text of one."""
    if isinstance(value, str) and re.match(r"""\s*\[\s*\{\s*["'](role|from|content)["']""", value):
        value = parse_nested(value, "the messages")
    if isinstance(value, dict) and ("role" in value or "from" in value):
        value = [value]
    nested = isinstance(value, list) or (isinstance(value, dict) and "messages" in value)
    return to_messages(value if nested else [{"role": role, "content": value}], system)
