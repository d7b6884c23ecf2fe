"""Which shape a table has, and which of its columns play which part."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .column_finder import USUAL_COLUMNS, ColumnFinder, ShapeError, list_columns
from .preference_columns import match_judged
from .reward_columns import match_prompts, name_kept_columns, note_answer
from .supervised_columns import find_response, likely_shape, match_columns


def recognise_shape(
    columns: Sequence[str],
    sample_records: Iterable[dict],
    *,
    format: str = "auto",
    prompt_column: str = "",
    response_column: str = "",
    prompt_template: str = "",
    method: str = "sft",
    needs_answer: bool = False,
    keep_columns: bool = False,
    note: Callable[[str], object] = print,
) -> tuple[str, dict[str, Any]]:
    """The name of the from_... function that reads these records, and its keyword arguments.

    `needs_answer` and `keep_columns` say what the rewards of grpo and rloo need besides the prompts.
    `note` is told of every choice between two readings, and of unused columns that seem to matter.
    """
    find = ColumnFinder(columns, sample_records)
    prompt = prompt_column and find.spelled(prompt_column, "prompt_column")
    response = response_column and find.spelled(response_column, "response_column")
    if prompt and prompt == response and not prompt_template:
        raise ShapeError(f"{prompt!r} is both prompt and response. Change one of the two.", "response_column")
    if prompt_template and format in ("messages", "text"):
        message = (
            f"A prompt template does not apply to the shape {format}. Clear it, or set data.format to auto."
        )
        raise ShapeError(message, "prompt_template", {"Use the template": {"format": "auto"}})

    template, named = spell_template(find, prompt_template, response)
    rewarded = method in ("grpo", "rloo") or format == "prompts"
    shape = format if format != "auto" or rewarded else shape_for_method(find, method, response)
    arguments: dict[str, Any]
    if rewarded:
        function, arguments = (
            "from_prompts",
            match_prompts(find, shape, prompt, response, named, needs_answer),
        )
    elif shape in ("preference", "labels"):
        function, arguments = f"from_{shape}", match_judged(find, shape, prompt, response, named)
    elif template:
        function, arguments = "from_template", {"response": response or find_response(find, named)}
    else:
        shape = shape if shape != "auto" else likely_shape(find, prompt, response, note)
        function, arguments = match_columns(find, shape, prompt, response, format == "auto", note)
    arguments = {key: column for key, column in arguments.items() if column}
    optional = {"system": "system"} if function != "from_text" else {}
    if function in ("from_messages", "from_turns", "from_prompts"):
        optional["tools_column"] = "tools"
    used = [*named, *arguments.values()]
    arguments |= {key: column for key, part in optional.items() if (column := find.first(part, used))}
    used, opening = list(arguments.values()), {"template": template} if template else {}
    if rewarded:
        note_answer(find, arguments, response, needs_answer, note)
        arguments |= {"needs_answer": True} if needs_answer else {}
    if rewarded and keep_columns:
        arguments |= {"keep": kept} if (kept := name_kept_columns(find, used, note)) else {}
    else:
        note_unused(find, function, [*named, *used], note)
    return function, opening | arguments


def shape_for_method(find: ColumnFinder, method: str, response: str) -> str:
    """The shape that a preference method needs, if the columns allow it."""
    if method == "sft":
        return "auto"
    label = find.first("label", [response])
    answered = response or find.usual("response", "chat")
    pairs = find.usual("rejected") and (response or find.usual("chosen"))
    if method == "kto" and label and answered and (not pairs or find.holds_verdicts(label)):
        return "labels"
    return "preference" if pairs else "auto"


def spell_template(find: ColumnFinder, template: str, response: str) -> tuple[str, list[str]]:
    """The template with its columns spelt as the data spells them, and those columns."""
    used: list[str] = []

    def respell(match: re.Match) -> str:
        if match[1] is None:
            return match[0]
        used.append(find.spelled(match[1], "prompt_template"))
        return "{" + used[-1] + "}"

    template = re.sub(r"\{\{|\}\}|\{([^{}]+)\}", respell, template)
    if template and not used:
        message = f"The template names no column. Put one in braces: {list_columns(find.columns)}."
        raise ShapeError(message, "prompt_template")
    if response in used:
        message = f"The template holds {response!r}, which is also the answer. Take it out of the template."
        raise ShapeError(message, "prompt_template")
    return template, used


def note_unused(find: ColumnFinder, function: str, used: list[str], note: Callable[[str], object]) -> None:
    telling = find.usual(*(part for part in USUAL_COLUMNS if part not in ("outcome", "truth")))
    if function == "from_messages" and not find.usual("response"):
        used = used + find.usual("prompt")  # Many chat sets repeat the first message in such a column.
    if function in ("from_preference", "from_prompts") and not find.usual("response"):
        used = used + find.usual("chat", "prompt", "rejected")  # Sets of pairs repeat themselves likewise.
    unused = []
    for column in find.columns:
        values = find.values(column)
        prose = 2 * sum(isinstance(value, str) and value.count(" ") >= 5 for value in values) > len(values)
        if column not in used and values and (column in telling or prose or function == "from_text"):
            unused.append(column)
    if unused:
        how = "data.prompt_template can put a column in the prompt."
        advice = (
            "" if function in ("from_messages", "from_preference", "from_labels", "from_text") else f" {how}"
        )
        note(f"The model will not see {list_columns(unused)}.{advice}")
