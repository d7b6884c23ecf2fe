"""The columns of prompts to be rewarded for, and of what the rewards compare with."""

import re

from .column_finder import ColumnFinder, chat_columns, match_opening
from .preference_columns import note_verdicts

# TRL and the encoder give these names a meaning of their own.
RESERVED_COLUMNS = (
    r"(prompt|completion|image|label|environment|conversation)s?|answer|chosen|rejected|text|messages|tools"
    r"|trainer_state|log_extra|log_metric|chat_template_kwargs|.*_ids"
)


def match_prompts(
    find: ColumnFinder, shape: str, prompt: str, response: str, named: list[str], needs_answer: bool
) -> dict[str, str]:
    """The prompts of any shape of data, and their right answers if it has any."""
    taken = [prompt, *named]
    answers = find.usual("truth", besides=taken)[:1] or find.usual("response", besides=taken)
    chats = [column for column in find.usual("chat") if find.holds_chats(column)] or chat_columns(find)
    if shape == "preference" or (not answers and find.usual("chosen") and find.usual("rejected")):
        answers = find.usual("chosen")[:1]
    elif shape == "messages" or (chats and not answers and not any(taken) and shape != "text"):
        whole = response if response and find.holds_chats(response) else ""
        prompt = prompt or whole or find.only(chats or find.columns, "prompt_column")
    if not response and shape != "text" and not (prompt and find.ends_with_answer(prompt) and not answers):
        answers = answers or find.usual("outcome", besides=taken)
        response = find.only(answers, "response_column") if answers and needs_answer else "".join(answers[:1])
    others = [column for column in find.columns if column != response]
    if named:
        opening = {}
    elif len(others) == 1 and not prompt and not find.usual("rejected"):
        opening = {"prompt": others[0]}
    else:
        whole_chat = bool(response) and (response in find.usual("chosen") or find.opens_with_prompt(response))
        opening = match_opening(find, prompt, [response], guessing=whole_chat)
    if not response and not named and find.ends_with_answer(opening["prompt"]):
        response = opening["prompt"]
    label = find.first("label", [response, *named, *opening.values()])
    judged = label and response and shape in ("auto", "labels") and response not in find.usual("chosen")
    judged = judged and (shape == "labels" or response in find.usual("response", "chat"))
    judged = judged and response not in find.usual("truth") and find.holds_verdicts(label)
    return opening | {"answer": response, "label": label if judged else ""}


def note_answer(find: ColumnFinder, arguments: dict[str, str], named: str) -> None:
    """For rewards that compare with a right answer. `named` is the user's response column."""
    if not named and (answer := arguments["answer"]) not in find.usual("truth", "response"):
        whose = "The last message" if answer == arguments.get("prompt") else repr(answer)
        message = f"{whose} is taken as the right answer. If it is not, set data.response_column."
        find.note("columns_guessed", message, "response_column")
    if "label" in arguments:
        note_verdicts(find, arguments["label"])


def name_kept_columns(find: ColumnFinder, used: list[str]) -> dict[str, str]:
    """The name under which a reward function gets each of the other columns."""
    kept: dict[str, str] = {}
    for column in (column for column in find.columns if column not in used):
        name = column
        while re.fullmatch(RESERVED_COLUMNS, name) or (name != column and name in find.columns):
            name += "_column"
        kept[column] = name
        if name != column:
            message = (
                f"Your reward function gets the column {column!r} as {name!r}, since TRL uses that name."
            )
            find.note("column_renamed", message)
    return kept
