"""One function for each shape of data: a record in, a row in TRL's form out, ValueError for a bad one."""

import ast
import json
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

ROLE_NAMES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "model", "bot", "ai", "function_call"), "assistant"),
    **dict.fromkeys(("tool", "function", "function_response", "observation", "ipython"), "tool"),
}
KEPT_MESSAGE_FIELDS = ("name", "tool_call_id", "reasoning_content", "thinking")
LABEL_WORDS = {
    **dict.fromkeys(("true", "1", "1.0", "yes", "good", "desirable"), True),
    **dict.fromkeys(("false", "0", "0.0", "-1", "no", "bad", "undesirable"), False),
}


def convert_records(
    records: Iterable[Any], to_row: Callable[[Any], dict]
) -> tuple[list[dict], dict[str, list[int]]]:
    """The good rows, and for each reason the positions (from 1) of the records that were left out."""
    converted = []
    left_out: dict[str, list[int]] = {}
    for position, record in enumerate(records, 1):
        try:
            converted.append(to_row(record))
        except ValueError as reason:
            left_out.setdefault(str(reason), []).append(position)
    return converted, left_out


def cell_text(value: Any) -> str:
    """Text stays as it is, and anything else is written out."""
    if isinstance(value, str):
        return value
    if value is None or value != value:  # NaN is how pandas writes an empty cell.
        return ""
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def make_exchange(prompt: str, answer: str, system: str) -> dict:
    if not prompt.strip() or not answer.strip():
        raise ValueError("the answer is empty" if prompt.strip() else "the prompt is empty")
    opening = [{"role": "system", "content": system}] if system.strip() else []
    return {
        "messages": [*opening, {"role": "user", "content": prompt}, {"role": "assistant", "content": answer}]
    }


def from_columns(record: dict, prompt: str, response: str, system: str | None = None) -> dict:
    return make_exchange(*(cell_text(record.get(column)) for column in (prompt, response, system)))


def from_alpaca(
    record: dict, instruction: str, context: str | None, response: str, system: str | None = None
) -> dict:
    parts = (cell_text(record.get(instruction)), cell_text(record.get(context)))
    prompt = "\n\n".join(part for part in parts if part.strip())
    return make_exchange(prompt, cell_text(record.get(response)), cell_text(record.get(system)))


def fill_template(record: dict, template: str) -> str:
    """Each {column} of the template takes that column's text; {{ and }} are plain braces."""
    cells = []

    def fill(match: re.Match) -> str:
        if match[1] is None:
            return match[0][0]
        cells.append(cell_text(record.get(match[1])))
        return cells[-1]

    prompt = re.sub(r"\{\{|\}\}|\{([^{}]+)\}", fill, template)
    if not "".join(cells).strip():
        raise ValueError("the prompt is empty")
    return prompt


def from_template(record: dict, template: str, response: str, system: str | None = None) -> dict:
    prompt = fill_template(record, template)
    return make_exchange(prompt, cell_text(record.get(response)), cell_text(record.get(system)))


def from_classes(
    record: dict, template: str, response: str, classes: Sequence[str], system: str | None = None
) -> dict:
    """The Hub stores a class as its number. The model should learn its name."""
    number = record.get(response)
    if not isinstance(number, int) or not 0 <= number < len(classes):
        raise ValueError("the row has no class")
    return from_template({**record, response: classes[number]}, template, response, system)


def from_text(record: dict, column: str) -> dict:
    text = cell_text(record.get(column))
    if not text.strip():
        raise ValueError("the text is empty")
    return {"text": text}


def parse_nested(value: Any, what: str) -> Any:
    """A list or object that was saved as text, in JSON or as Python prints it."""
    if not isinstance(value, str):
        return value
    for parse in (json.loads, ast.literal_eval):
        try:
            # The round trip refuses what JSON or UTF-8 cannot hold.
            return json.loads(
                json.dumps(parse(value.strip() or "null"), ensure_ascii=False).encode().decode()
            )
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    raise ValueError(f"{what} are not valid JSON")


def without_nulls(value: Any) -> Any:
    """Arrow gives every object the fields of all the others, as None."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value


def join_text_parts(content: Any) -> str:
    if not isinstance(content, list):
        return cell_text(content)
    texts = []
    for part in content:
        if isinstance(part, dict) and part.get("text") is None:
            kind = part.get("type") or next(iter(part), "empty")
            raise ValueError(f"a message has a part of type {kind!r:.40}, and only text can be trained")
        texts.append(cell_text(part["text"] if isinstance(part, dict) else part))
    return "".join(texts)


def to_tool_call(call: Any) -> dict:
    function = call.get("function") or call if isinstance(call, dict) else None
    if not isinstance(function, dict) or not function.get("name"):
        raise ValueError("a tool call has no name")
    # Templates write the arguments as JSON themselves, so a string would be escaped twice.
    arguments = parse_nested(function.get("arguments"), "a tool call's arguments") or {}
    if not isinstance(arguments, dict):
        raise ValueError("a tool call's arguments are not a JSON object")
    call_id = {"id": cell_text(call["id"])} if call.get("id") else {}
    return {**call_id, "type": "function", "function": {"name": function["name"], "arguments": arguments}}


def to_message(turn: Any) -> dict:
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
    message: dict[str, Any] = {"role": ROLE_NAMES[speaker]}
    message["content"] = cell_text(content) if is_tool_result(message, content) else join_text_parts(content)
    if calls := parse_nested(calls, "the tool calls"):
        message["tool_calls"] = [
            to_tool_call(call) for call in (calls if isinstance(calls, list) else [calls])
        ]
    elif message["role"] in ("user", "assistant") and not message["content"].strip():
        raise ValueError("the prompt is empty" if message["role"] == "user" else "the answer is empty")
    return message | {key: cell_text(turn[key]) for key in KEPT_MESSAGE_FIELDS if turn.get(key)}


def is_tool_result(message: dict, content: Any) -> bool:
    """A tool may return a list of anything, which is not a list of text parts."""
    parts = isinstance(content, list) and all(isinstance(part, dict) and "type" in part for part in content)
    return message["role"] == "tool" and not (parts and content)


def to_messages(turns: Any, system: Any = None) -> list[dict]:
    turns = parse_nested(turns, "the messages")
    turns = turns.get("messages", turns) if isinstance(turns, dict) else turns
    if not turns or not isinstance(turns, list):
        raise ValueError("the messages are not a list" if turns else "there are no messages")
    messages = [m for m in map(to_message, turns) if m["role"] != "system" or m["content"].strip()]
    if cell_text(system).strip() and not any(message["role"] == "system" for message in messages):
        messages.insert(0, {"role": "system", "content": cell_text(system)})
    return messages


def from_messages(
    record: dict,
    column: str,
    tools_column: str | None = None,
    system: str | None = None,
    drop_nulls: bool = False,
) -> dict:
    """OpenAI and ShareGPT conversations."""
    record = without_nulls(record) if drop_nulls else record
    messages = to_messages(record.get(column), record.get(system))
    if not any(message["role"] == "assistant" for message in messages):
        raise ValueError("there is no assistant message")
    tools = parse_nested(record.get(tools_column), "the tools")
    if not tools:
        return {"messages": messages}
    tools = [parse_nested(tool, "the tools") for tool in (tools if isinstance(tools, list) else [tools])]
    if not all(isinstance(tool, dict) for tool in tools):
        raise ValueError("the tools are not a list of objects")
    tools = [tool if "function" in tool else {"type": "function", "function": tool} for tool in tools]
    return {"messages": messages, "tools": tools}


def to_turns(value: Any, role: str, system: Any = None) -> list[dict]:
    """A cell that holds either messages or the text of one."""
    if isinstance(value, str) and re.match(r"""\s*\[\s*\{\s*["'](role|from|content)["']""", value):
        value = parse_nested(value, "the messages")
    if isinstance(value, dict) and ("role" in value or "from" in value):
        value = [value]
    nested = isinstance(value, list) or (isinstance(value, dict) and "messages" in value)
    return to_messages(value if nested else [{"role": role, "content": value}], system)


def from_turns(
    record: dict, prompt: str, response: str, tools_column: str | None = None, system: str | None = None
) -> dict:
    """The conversation so far in one column, and its continuation in another."""
    turns = to_turns(record.get(prompt), "user", record.get(system)) + to_turns(
        record.get(response), "assistant"
    )
    return from_messages({"turns": turns, "tools": record.get(tools_column)}, "turns", "tools")


def earlier_turns(record: dict, history: str | None) -> list[dict]:
    pairs = parse_nested(record.get(history), "the earlier turns") or []
    if not isinstance(pairs, list) or not all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
        raise ValueError("the history is not a list of [prompt, answer] pairs")
    return [turn for q, a in pairs for turn in make_exchange(cell_text(q), cell_text(a), "")["messages"]]


def from_history(
    record: dict,
    history: str,
    instruction: str,
    response: str,
    context: str | None = None,
    system: str | None = None,
) -> dict:
    """Alpaca rows whose earlier turns are [prompt, answer] pairs."""
    earlier = earlier_turns(record, history)
    last = from_alpaca(record, instruction, context, response, system)["messages"]
    return {"messages": last[:-2] + earlier + last[-2:]}


def opening_turns(
    record: dict,
    prompt: str | None = None,
    context: str | None = None,
    template: str | None = None,
    history: str | None = None,
    system: str | None = None,
) -> list[dict]:
    """What is asked, from a column of messages or of text, from two columns, or from a template."""
    asked = fill_template(record, template) if template else record.get(prompt)
    if cell_text(record.get(context)).strip():
        asked = "\n\n".join(filter(str.strip, (cell_text(asked), cell_text(record[context]))))
    turns = [{"role": "user", "content": asked}] if template else to_turns(asked, "user")
    return to_messages(earlier_turns(record, history) + turns, record.get(system))


def before_answer(turns: list[dict]) -> list[dict]:
    """A conversation that serves as the prompt may hold an answer of its own."""
    turns = turns[:-1] if turns and turns[-1]["role"] == "assistant" else turns
    if not any(turn["role"] == "user" for turn in turns):
        raise ValueError("the prompt is empty")
    return turns


def from_preference(record: dict, chosen: str, rejected: str, **opening: str) -> dict:
    better, worse = to_turns(record.get(chosen), "assistant"), to_turns(record.get(rejected), "assistant")
    shared = 0  # Both sides often repeat the prompt.
    while shared < min(len(better), len(worse)) - 1 and better[shared] == worse[shared]:
        shared += 1
    if not all(side[shared:] and side[-1]["role"] == "assistant" for side in (better, worse)):
        raise ValueError("a side does not end with the assistant's answer")
    if better[shared]["role"] != "assistant" or worse[shared]["role"] != "assistant":
        raise ValueError("the two sides have different prompts")
    if shared:
        prompt = to_messages(better[:shared], record.get(opening.get("system")))
    else:
        prompt = before_answer(opening_turns(record, **opening))
    return {"prompt": prompt, "chosen": better[shared:], "rejected": worse[shared:]}


def is_good(label: Any) -> bool:
    word = cell_text(label).strip().lower()
    if word not in LABEL_WORDS:
        raise ValueError(f"the label {word!r:.40} is neither good nor bad (use true or false)")
    return LABEL_WORDS[word]


def split_exchange(record: dict, response: str, opening: dict[str, str]) -> tuple[list[dict], list[dict]]:
    """The prompt and the answer, where the answer's column may hold the whole conversation."""
    turns = to_turns(record.get(response), "assistant", record.get(opening.get("system")))
    if not turns or turns[-1]["role"] != "assistant":
        raise ValueError("the last message is not the assistant's")
    spoken = [turn for turn in turns if turn["role"] != "system"]
    if spoken[0]["role"] == "user":
        return turns[:-1], turns[-1:]
    return before_answer(opening_turns(record, **opening)), spoken


def from_labels(record: dict, response: str, label: str, **opening: str) -> dict:
    good = is_good(record.get(label))
    prompt, completion = split_exchange(record, response, opening)
    return {"prompt": prompt, "completion": completion, "label": good}


def from_prompts(
    record: dict,
    answer: str | None = None,
    classes: Sequence[str] = (),
    label: str | None = None,
    tools_column: str | None = None,
    needs_answer: bool = False,
    keep: dict[str, str] | None = None,
    **opening: str,
) -> dict:
    """A prompt to be rewarded for, its right answer, and as text the columns to `keep`, under their new names."""
    truth = record.get(answer)
    if classes:
        truth = classes[truth] if isinstance(truth, int) and 0 <= truth < len(classes) else ""
    if answer and answer == opening.get("prompt"):  # One conversation, which may end with its answer.
        turns = opening_turns(record, **opening)
        prompt, said = before_answer(turns), [turn for turn in turns[-1:] if turn["role"] == "assistant"]
    elif re.match(r"""\s*[\[{].{0,40}?["'](role|from|content)["']\s*:""", cell_text(truth), re.S) and (
        re.search(r"""["'](role|from)["']\s*:\s*["'](assistant|gpt|model)["']""", cell_text(truth))
    ):
        prompt, said = split_exchange(record, answer or "", opening)
    else:
        prompt, said = before_answer(opening_turns(record, **opening)), [{"content": cell_text(truth)}]
    calls = any("tool_calls" in turn or turn.get("role") == "tool" for turn in prompt + said)
    if calls or parse_nested(record.get(tools_column), "the tools"):
        raise ValueError("it uses tools, which training with rewards cannot pass to the model")
    bad = label is not None and not is_good(record.get(label))
    text = said[-1]["content"] if said and not bad else ""
    if needs_answer and not text.strip():
        raise ValueError("the answer is labelled bad" if bad else "the answer is empty")
    others = {name: cell_text(record.get(column)) for column, name in (keep or {}).items()}
    return {"prompt": prompt, **({"answer": text} if answer else {}), **others}
