"""One function for each shape of data: a record in, a row in TRL's form out, ValueError for a bad one."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

from .cells import (
    cell_text,
    fill_template,
    flagged_labels,
    is_good,
    listed_labels,
    parse_nested,
    without_nulls,
)
from .messages import make_exchange, to_messages, to_turns, with_tools
from .openings import before_answer, earlier_turns, opening_turns, split_exchange
from .types import Message, Record, Row, RowMapping, Shape

SHAPES: dict[str, Shape] = {  # The other functions give messages.
    "from_text": "text",
    "from_preference": "preference",
    "from_labels": "labels",
    "from_prompts": "prompts",
    "from_labelled_text": "classes",
}


def row_function(mapping: RowMapping) -> Callable[[Record], Row]:
    name, arguments = mapping
    return partial(globals()[name], **arguments)


def from_columns(record: Record, prompt: str, response: str, system: str | None = None) -> Row:
    """A chat from a column of prompts and one of responses."""
    return make_exchange(*(cell_text(column and record.get(column)) for column in (prompt, response, system)))


def from_alpaca(
    record: Record, instruction: str, context: str | None, response: str, system: str | None = None
) -> Row:
    """A chat from an instruction, an optional context and a response."""
    parts = (cell_text(record.get(instruction)), cell_text(context and record.get(context)))
    prompt = "\n\n".join(part for part in parts if part.strip())
    return make_exchange(prompt, cell_text(record.get(response)), cell_text(system and record.get(system)))


def from_template(record: Record, template: str, response: str, system: str | None = None) -> Row:
    """A chat whose prompt is `template`, filled with the record's cells."""
    prompt = fill_template(record, template)
    return make_exchange(prompt, cell_text(record.get(response)), cell_text(system and record.get(system)))


def from_text(record: Record, column: str) -> Row:
    """A row of plain text."""
    text = cell_text(record.get(column))
    if not text.strip():
        raise ValueError("the text is empty")
    return {"text": text}


def from_messages(
    record: Record, column: str, tools_column: str | None = None, system: str | None = None
) -> Row:
    """OpenAI and ShareGPT conversations."""
    messages = to_messages(record.get(column), system and record.get(system))
    if not any(message["role"] == "assistant" for message in messages):
        raise ValueError("there is no assistant message")
    if not any(message["role"] == "assistant" and message.get("weight") != 0 for message in messages):
        raise ValueError("every answer is marked as not to be trained")
    return with_tools({"messages": messages}, tools_column and record.get(tools_column))


def from_turns(
    record: Record, prompt: str, response: str, tools_column: str | None = None, system: str | None = None
) -> Row:
    """The conversation so far in one column, and its continuation in another."""
    turns = to_turns(record.get(prompt), "user", system and record.get(system)) + to_turns(
        record.get(response), "assistant"
    )
    return from_messages(
        {"turns": turns, "tools": tools_column and record.get(tools_column)}, "turns", "tools"
    )


def from_history(
    record: Record,
    history: str,
    instruction: str,
    response: str,
    context: str | None = None,
    system: str | None = None,
) -> Row:
    """Alpaca rows whose earlier turns are [prompt, answer] pairs."""
    earlier = earlier_turns(record, history)
    last = from_alpaca(record, instruction, context, response, system)["messages"]
    return {"messages": last[:-2] + earlier + last[-2:]}


def from_preference(
    record: Record, chosen: str, rejected: str, tools_column: str | None = None, **opening: str
) -> Row:
    """A prompt with its chosen and its rejected answer."""
    better, worse = to_turns(record.get(chosen), "assistant"), to_turns(record.get(rejected), "assistant")
    shared = 0  # Both sides often repeat the prompt.
    while shared < min(len(better), len(worse)) - 1 and better[shared] == worse[shared]:
        shared += 1
    if not all(side[shared:] and side[-1]["role"] == "assistant" for side in (better, worse)):
        raise ValueError("a side does not end with the assistant's answer")
    if better[shared]["role"] != "assistant" or worse[shared]["role"] != "assistant":
        raise ValueError("the two sides have different prompts")
    if shared:
        system = opening.get("system")
        prompt = to_messages(better[:shared], system and record.get(system))
    else:
        prompt = before_answer(opening_turns(record, **opening))
    pair: Row = {"prompt": prompt, "chosen": better[shared:], "rejected": worse[shared:]}
    return with_tools(pair, tools_column and record.get(tools_column))


def from_labels(
    record: Record, response: str, label: str, tools_column: str | None = None, **opening: str
) -> Row:
    """A prompt with one answer, which is labelled good or bad."""
    good = is_good(record.get(label))
    prompt, completion = split_exchange(record, response, opening)
    labelled: Row = {"prompt": prompt, "completion": completion, "label": good}
    return with_tools(labelled, tools_column and record.get(tools_column))


def from_prompts(
    record: Record,
    answer: str | None = None,
    label: str | None = None,
    tools_column: str | None = None,
    needs_answer: bool = False,
    keep: dict[str, str] | None = None,
    **opening: str,
) -> Row:
    """A prompt to be rewarded for, its right answer, and as text the columns to `keep`, under their new names."""
    truth = answer and record.get(answer)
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
    if calls or parse_nested(tools_column and record.get(tools_column), "the tools"):
        raise ValueError("it uses tools, which training with rewards cannot pass to the model")
    bad = label is not None and not is_good(record.get(label))
    text = said[-1]["content"] if said and not bad else ""
    if needs_answer and not text.strip():
        raise ValueError("the answer is labelled bad" if bad else "the answer is empty")
    others = {name: cell_text(record.get(column)) for column, name in (keep or {}).items()}
    return cast(Row, {"prompt": prompt, **({"answer": text} if answer else {}), **others})


def from_labelled_text(
    record: Record,
    prompt: str | None = None,
    second: str | None = None,
    template: str | None = None,
    response: str | None = None,
    flags: Sequence[str] = (),
    chat: str | None = None,
    optional: bool = False,
) -> Row:
    """A text or a pair, with its label or number, a list of labels, or those of the `flags` columns that are 1.

    An `optional` label may be empty.
    """
    if chat:
        turns, no_label = without_nulls(record.get(chat)), Message(role="assistant", content="")
        if optional and isinstance(turns, list) and turns[-1:] == [no_label]:
            return {"messages": [*to_messages(turns[:-1], None), no_label]}
        return from_messages({chat: turns}, chat)
    texts = [fill_template(record, template) if template else cell_text(record.get(prompt or ""))]
    texts += [cell_text(record.get(second))] if second else []
    label = listed_labels(record.get(response)) if response else flagged_labels(record, flags)
    if not all(text.strip() for text in texts):
        raise ValueError("the text is empty")
    if not (answer := cell_text(label).strip()) and not optional:
        raise ValueError("the label is empty")
    asked: list[Message] = [{"role": "user", "content": text} for text in texts]
    return {"messages": [*asked, {"role": "assistant", "content": answer}]}
