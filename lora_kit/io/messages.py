"""Messages as data sets spell them, rewritten as chat templates take them."""

import re
from typing import cast

from .cells import LABEL_WORDS, cell_text, parse_nested
from .types import Message, Record, Row, ToolCall

ROLE_NAMES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "model", "bot", "ai", "function_call"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation", "ipython"), "tool"),
    **dict.fromkeys(("function_response", "tool_response", "tool_result"), "tool"),
}
KEPT_MESSAGE_FIELDS = ("name", "tool_call_id", "reasoning_content", "thinking")
WEIGHT_FIELDS = (
    *("weight", "loss_weight", "loss_scale", "loss", "loss_mask", "step_loss_mask", "compute_loss"),
    *("train", "training", "trainable"),
)


def make_exchange(prompt: str, answer: str, system: str) -> Row:
    if not prompt.strip() or not answer.strip():
        raise ValueError("the answer is empty" if prompt.strip() else "the prompt is empty")
    opening: list[Message] = [{"role": "system", "content": system}] if system.strip() else []
    turns: list[Message] = [{"role": "user", "content": prompt}, {"role": "assistant", "content": answer}]
    return {"messages": opening + turns}


def join_text_parts(content: object) -> str:
    if isinstance(content, dict) and is_lone_part(content):
        content = [content]
    if not isinstance(content, list):
        return cell_text(content)
    texts = []
    for part in content:
        if isinstance(part, dict):
            kind = "thought" if part.get("thought") else part.get("type") or next(iter(part), "empty")
            if part.get("text") is None or kind in ("thought", "thinking", "reasoning"):
                raise ValueError(f"a message has a part of type {kind!r:.40}, and only text can be trained")
        texts.append(cell_text(part["text"] if isinstance(part, dict) else part))
    return "".join(texts)


def is_lone_part(content: Record) -> bool:
    """A part that stands without its list. Any other object is an answer in JSON."""
    if content.get("type") in ("text", "input_text", "output_text") or content.keys() == {"text"}:
        return isinstance(content.get("text"), str)
    return (
        content.get("type") in ("image", "image_url", "video", "input_audio") and content["type"] in content
    )


def to_tool_call(call: object) -> ToolCall:
    call = call if isinstance(call, dict) else {}
    function = call.get("function") or call
    if not isinstance(function, dict) or not function.get("name"):
        raise ValueError("a tool call has no name")
    # Templates write the arguments as JSON themselves, so a string would be escaped twice.
    arguments: object = next(
        filter(None, map(function.get, ("arguments", "args", "parameters", "input"))), {}
    )
    for _ in range(2):  # Some exports encode them twice.
        arguments = parse_nested(arguments, "a tool call's arguments") or {}
    if not isinstance(arguments, dict):
        raise ValueError("a tool call's arguments are not a JSON object")
    call_id: ToolCall = {"id": cell_text(call["id"])} if call.get("id") else {}
    return {**call_id, "type": "function", "function": {"name": function["name"], "arguments": arguments}}


def to_message(turn: object) -> Message:
    if isinstance(turn, str) and turn.startswith("{"):  # Parquet may hold each message as JSON text.
        turn = parse_nested(turn, "the messages")
    if not isinstance(turn, dict):
        raise ValueError("a message is not an object with a role and content")
    role = turn.get("role")
    is_plain = len(turn) == 2 and role in ("system", "user", "assistant")
    if is_plain and (text := join_text_parts(turn.get("content"))).strip():
        return {"role": str(role), "content": text}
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
    if message["role"] == "assistant":
        if (weight := weight_of(turn)) != 1:
            message["weight"] = weight
        if reasoning := turn.get("reasoning") or turn.get("thought"):
            message["reasoning_content"] = cell_text(reasoning)
    return cast(
        Message, message | {key: cell_text(turn[key]) for key in KEPT_MESSAGE_FIELDS if turn.get(key)}
    )


def weight_of(turn: Record) -> float:
    """0 for an answer that is marked as not to be trained, under any of the usual names."""
    if turn.get("masked") in (True, "true", "True"):
        return 0
    for name in filter(turn.__contains__, WEIGHT_FIELDS):
        word = cell_text(turn[name]).strip().lower()
        if LABEL_WORDS.get(word) is False:
            return 0
        if re.fullmatch(r"\d*\.?\d+", word) and float(word) != 1:
            return float(word)
    return 1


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
        function = {key: value for key, value in tool.items() if (key, value) != ("type", "function")}
        tools.append(tool if "function" in tool else {"type": "function", "function": function})
    return tools


def with_tools(row: Row, listed: object) -> Row:
    tools = parse_nested(listed, "the tools")
    return {**row, "tools": to_tools(tools)} if tools else row


def to_turns(value: object, role: str, system: object = None) -> list[Message]:
    """A cell that holds either messages or the text of one."""
    if isinstance(value, str) and re.match(r"""\s*\[\s*\{\s*["'](role|from|content)["']""", value):
        value = parse_nested(value, "the messages")
    if isinstance(value, dict) and ("role" in value or "from" in value):
        value = [value]
    nested = isinstance(value, list) or (isinstance(value, dict) and "messages" in value)
    return to_messages(value if nested else [{"role": role, "content": value}], system)
