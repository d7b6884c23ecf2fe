"""The columns of conversations, of prompts with responses, and of plain text."""

import re

from .answer_kinds import parse_json
from .column_finder import ColumnFinder, ShapeError, chat_columns, fold_name, list_columns
from .preference_columns import match_judged, note_verdicts

# Such a column describes a text, and is not taken for its answer unasked.
ABOUT_A_TEXT = re.compile(
    r"(?i)(.*[\W_])?(id|uuid|index|number|no|url|link|source|title|name|file|filename|path|author|date|time|"
    r"timestamp|at|lang|language|licen[cs]e|split|page|meta|metadata|length|count)"
)
MAX_CHOICES = 5


def likely_shape(find: ColumnFinder, prompt: str, response: str) -> str:
    if response and find.opens_with_prompt(response):
        return "messages"
    if prompt and not response and find.holds_chats(prompt) and not find.usual("response", "chosen"):
        return "messages"
    askers = ["prompt", "context"] if response in find.usual("text") else ["prompt", "context", "text"]
    if response and (prompt or open_chat(find) or find.usual(*askers, besides=[response])):
        return "columns"
    if response:
        if len(find.columns) > 1:
            message = (
                f"{response!r} is read as plain text. If it answers another column, set data.prompt_column."
            )
            find.note("read_as_text", message, "prompt_column")
        return "text"

    pairs = find.usual("chosen") and find.usual("rejected")
    if not prompt and open_chat(find) and (pairs or find.usual("response")):
        return "preference" if pairs else "columns"
    if not prompt and chat_columns(find):
        if pairs:
            message = "The messages are used, not the chosen and rejected answers. See data.format."
            find.note("pairs_not_used", message, "format")
        return "messages"
    if pairs:
        return "preference"
    texts, outcomes = find.usual("text"), find.usual("outcome")
    said = find.first("message")
    if said and find.usual("role") and not (prompt or find.usual("prompt", "response")):
        raise ShapeError(
            "one_message_a_row",
            f"Each row seems to be one message ({list_columns(find.columns)}). To join them, give a file with "
            "a column conversation_id, the roles user and assistant, and no parent_id. To train on the words "
            f"alone, set data.format to text and data.response_column to {said!r}.",
            "format",
            {"Train on the words alone": {"format": "text", "response_column": said}},
        )
    if prompt or not texts or find.usual("prompt", "context", "response"):
        return "columns"
    if outcomes:
        choices = {
            f"Answer {texts[0]} with {o}": {"prompt_column": texts[0], "response_column": o} for o in outcomes
        }
        raise ShapeError(
            "ambiguous_shape",
            f"The columns {list_columns(find.columns)} can be read in two ways. To learn {outcomes[0]!r} "
            f"from {texts[0]!r}, set data.prompt_column and data.response_column. To learn the text itself, "
            "set data.format to text.",
            "prompt_column",
            choices | {"Train on the text itself": {"format": "text"}},
        )
    return "text"


def match_text_and_answer(find: ColumnFinder, named: str) -> tuple[str, str]:
    """The prompt and the response of rows that look like plain text. `named` is the user's response column."""
    text = named or find.first("text")
    others = [column for column in find.columns if column != text and find.values(column)]
    likely = [column for column in others if not ABOUT_A_TEXT.fullmatch(column)]
    structured = [
        column
        for column in likely
        if all(
            isinstance(value, dict | list) or parse_json(str(value)) is not None
            for value in find.values(column)
        )
    ]
    found = likely if named else structured or likely

    def pair(other: str) -> tuple[str, str]:
        return (other, text) if named else (text, other)

    if len(found) == 1:
        prompt, response = pair(found[0])
        message = (
            f"{response!r} is taken as the answer to {prompt!r}. If it is not, set data.response_column."
        )
        find.note("columns_guessed", message, "response_column")
        return prompt, response
    choices = {
        f"Answer {prompt} with {response}": {"prompt_column": prompt, "response_column": response}
        for prompt, response in map(pair, (likely or others)[:MAX_CHOICES])
    }
    raise ShapeError(
        "needs_answer_column",
        f"This goal needs a prompt and an answer in each row, and the columns are {list_columns(find.columns)}. "
        "Set data.prompt_column and data.response_column. To learn the text itself, set data.format to text.",
        "response_column",
        choices | {"Train on the text itself": {"format": "text"}},
    )


def open_chat(find: ColumnFinder) -> str:
    """The column of conversations that still wait for their answer, if there is one."""
    chats = [column for column in find.usual("chat") if find.holds_chats(column)]
    return next((column for column in chats[:1] if not find.ends_with_answer(column)), "")


def match_columns(
    find: ColumnFinder, shape: str, prompt: str, response: str, guessing: bool
) -> tuple[str, dict[str, str]]:
    if shape in ("messages", "text"):
        found = chat_columns(find) or find.usual("chat") if shape == "messages" else find.usual("text")[:1]
        found = found or find.columns
        return f"from_{shape}", {"column": response or prompt or find.only(found, "response_column")}
    if shape == "preference":
        return "from_preference", match_judged(find, shape, prompt, response, [])
    return match_exchange(find, shape, prompt, response, guessing)


def match_exchange(
    find: ColumnFinder, shape: str, prompt: str, response: str, guessing: bool
) -> tuple[str, dict[str, str]]:
    named_prompt, named_response = bool(prompt), bool(response)
    prompt = prompt or open_chat(find)
    if not prompt:
        ranks = (find.usual(part, besides=[response]) for part in ("prompt", "context", "text"))
        prompt = find.only(next(filter(None, ranks), []), "prompt_column")
    response = response or find_response(find, [prompt])
    loose_prompt = not named_prompt and prompt in find.usual("text")
    if loose_prompt or (not named_response and not find.usual("response")):
        message = f"{response!r} is taken as the answer to {prompt!r}. If it is not, set data.prompt_column."
        find.note("columns_guessed", message, "prompt_column")

    label = find.first("label", [prompt, response])
    if guessing and not named_response and label and find.holds_verdicts(label):
        note_verdicts(find, label)
        return "from_labels", {"prompt": prompt, "response": response, "label": label}
    if find.holds_chats(prompt) or find.holds_chats(response):
        return "from_turns", {"prompt": prompt, "response": response}

    if shape == "alpaca" or (guessing and not named_prompt):
        context = find.first("context", [prompt, response])
        if context and guessing and fold_name(prompt) != "instruction":
            message = f"The prompt is {prompt!r}, then {context!r}. data.prompt_template can change that."
            find.note("context_in_prompt", message, "prompt_template")
        arguments = {"instruction": prompt, "context": context, "response": response}
        if history := find.history([prompt, response]):
            return "from_history", {"history": history, **arguments}
        if context:
            return "from_alpaca", arguments
    return "from_columns", {"prompt": prompt, "response": response}


def find_response(find: ColumnFinder, taken: list[str]) -> str:
    found = find.usual("response", besides=taken) or find.usual("outcome", besides=taken)
    return find.only(found, "response_column")
