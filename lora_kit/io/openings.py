"""The turns that come before an answer, from whichever columns hold them."""

from .cells import cell_text, fill_template, parse_nested
from .messages import make_exchange, to_messages, to_turns
from .types import Message, Record


def earlier_turns(record: Record, history: str | None) -> list[Message]:
    pairs = parse_nested(history and record.get(history), "the earlier turns") or []
    if not isinstance(pairs, list) or not all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
        raise ValueError("the history is not a list of [prompt, answer] pairs")
    return [turn for q, a in pairs for turn in make_exchange(cell_text(q), cell_text(a), "")["messages"]]


def opening_turns(
    record: Record,
    prompt: str | None = None,
    context: str | None = None,
    template: str | None = None,
    history: str | None = None,
    system: str | None = None,
) -> list[Message]:
    """What is asked, from a column of messages or of text, from two columns, or from a template."""
    asked = fill_template(record, template) if template else prompt and record.get(prompt)
    if context and cell_text(record.get(context)).strip():
        asked = "\n\n".join(filter(str.strip, (cell_text(asked), cell_text(record[context]))))
    turns: list[Message] = (
        [{"role": "user", "content": cell_text(asked)}] if template else to_turns(asked, "user")
    )
    return to_messages(earlier_turns(record, history) + turns, system and record.get(system))


def before_answer(turns: list[Message]) -> list[Message]:
    """A conversation that serves as the prompt may hold an answer of its own."""
    turns = turns[:-1] if turns and turns[-1]["role"] == "assistant" else turns
    if not any(turn["role"] == "user" for turn in turns):
        raise ValueError("the prompt is empty")
    return turns


def split_exchange(
    record: Record, response: str, opening: dict[str, str]
) -> tuple[list[Message], list[Message]]:
    """The prompt and the answer, where the answer's column may hold the whole conversation."""
    system = opening.get("system")
    turns = to_turns(record.get(response), "assistant", system and record.get(system))
    if not turns or turns[-1]["role"] != "assistant":
        raise ValueError("the last message is not the assistant's")
    spoken = [turn for turn in turns if turn["role"] != "system"]
    if spoken[0]["role"] == "user":
        return turns[:-1], turns[-1:]
    return before_answer(opening_turns(record, **opening)), spoken
