"""The turns that come before an answer, from whichever columns hold them."""

from .cells import cell_text, fill_template, parse_nested
from .messages import make_exchange, to_messages, to_turns


def earlier_turns(record: dict, history: str | None) -> list[dict]:
    pairs = parse_nested(record.get(history), "the earlier turns") or []
    if not isinstance(pairs, list) or not all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
        raise ValueError("the history is not a list of [prompt, answer] pairs")
    return [turn for q, a in pairs for turn in make_exchange(cell_text(q), cell_text(a), "")["messages"]]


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


def split_exchange(record: dict, response: str, opening: dict[str, str]) -> tuple[list[dict], list[dict]]:
    """The prompt and the answer, where the answer's column may hold the whole conversation."""
    turns = to_turns(record.get(response), "assistant", record.get(opening.get("system")))
    if not turns or turns[-1]["role"] != "assistant":
        raise ValueError("the last message is not the assistant's")
    spoken = [turn for turn in turns if turn["role"] != "system"]
    if spoken[0]["role"] == "user":
        return turns[:-1], turns[-1:]
    return before_answer(opening_turns(record, **opening)), spoken
