"""Which shape a table has, and which of its columns play which part."""

import re
from collections.abc import Callable, Iterable, Sequence

from .column_finder import ColumnFinder, ShapeError, list_columns
from .labelled_columns import match_labelled
from .paths import named_columns
from .preference_columns import match_judged
from .reward_columns import match_prompts, name_kept_columns, note_answer
from .supervised_columns import find_response, likely_shape, match_columns, match_text_and_answer
from .types import Record
from .unused_columns import note_unused, warn_of_unused


def recognise_shape(
    columns: Sequence[str],
    sample_records: Iterable[Record],
    *,
    format: str = "auto",
    prompt_column: str = "",
    response_column: str = "",
    prompt_template: str = "",
    wanted: Sequence[str] = ("messages", "text"),
    needs_answer: bool = False,
    keep_columns: bool = False,
    note: Callable[[str], object] = print,
    warn: Callable[[ShapeError], object] | None = None,
) -> tuple[str, dict[str, object]]:
    """The name of the from_... function that reads these records, and its keyword arguments.

    `wanted` holds the shapes that can be trained on: messages, text, preference, labels or prompts.
    `needs_answer` rules out plain text, and prompts alone. `keep_columns` keeps the other columns for rewards.
    `note` is told of every choice between two readings, and of unused columns that seem to matter.
    `warn`, if given, is told instead of the unused columns without which training goes wrong.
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
    chosen = [prompt, response, *named]
    find.columns = [column for column in find.columns if column in chosen or not find.is_index(column)]
    if not any(chosen):
        refuse_token_ids(find)
    rewarded = "prompts" in wanted or format == "prompts"
    shape = format if format != "auto" or rewarded else judged_shape(find, wanted, response)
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
        if shape == "text" and format == "auto" and needs_answer:
            shape, (prompt, response) = "columns", match_text_and_answer(find, response, note)
        function, arguments = match_columns(find, shape, prompt, response, format == "auto", note)
    arguments = {key: column for key, column in arguments.items() if column}
    optional = {"system": "system"} if function != "from_text" else {}
    if function in ("from_messages", "from_turns", "from_prompts", "from_preference", "from_labels"):
        optional["tools_column"] = "tools"
    used = [*named, *arguments.values()]
    arguments |= {key: column for key, part in optional.items() if (column := find.first(part, used))}
    used = list(arguments.values())
    keywords: dict[str, object] = {"template": template, **arguments} if template else {**arguments}
    if rewarded:
        note_answer(find, arguments, response, needs_answer, note)
    if rewarded and needs_answer:
        keywords["needs_answer"] = True
    if not (rewarded and keep_columns):
        warned = warn_of_unused(find, [*named, *used], keywords, warn or (lambda doubt: note(str(doubt))))
        note_unused(find, function, [*named, *used, *warned], note, keywords)
    elif kept := name_kept_columns(find, used, note):
        keywords["keep"] = kept
    return function, keywords


def recognise_labelled(
    columns: Sequence[str],
    sample_records: Iterable[Record],
    *,
    prompt_column: str = "",
    response_column: str = "",
    prompt_template: str = "",
    note: Callable[[str], object] = print,
    **_: object,
) -> tuple[str, dict[str, object]]:
    """As recognise_shape, for a classifier's rows."""
    find = ColumnFinder(columns, sample_records)
    template, named = spell_template(find, prompt_template, response_column)
    chosen = (prompt_column, response_column)
    find.columns = [name for name in find.columns if name in chosen or not find.is_index(name)]
    arguments = match_labelled(find, *chosen, named, note) | ({"template": template} if template else {})
    if "chat" not in arguments:
        note_unused(find, "from_labelled_text", named_columns(arguments), note, arguments)
    return "from_labelled_text", arguments


def refuse_token_ids(find: ColumnFinder) -> None:
    ids = [column for column in find.columns if find.holds_token_ids(column)]
    named = [column for column in ids if re.search(r"(^|_)(ids|tokens)$", column.lower())]
    if named and not find.usual("chat", "prompt", "context", "text", "chosen", besides=ids):
        message = (
            f"The rows are token ids already, in {list_columns(named)}. Ids suit only the tokenizer that made "
            "them, so export the text that they were made from, or decode them with that tokenizer."
        )
        raise ShapeError(message, "source")


def judged_shape(find: ColumnFinder, wanted: Sequence[str], response: str) -> str:
    """Labels or pairs, where they are wanted and the columns allow it. Otherwise auto."""
    label = find.first("label", [response])
    answered = response or find.usual("response", "chat")
    pairs = find.usual("rejected") and (response or find.usual("chosen"))
    if "labels" in wanted and label and answered and (not pairs or find.holds_verdicts(label)):
        return "labels"
    return "preference" if "preference" in wanted and pairs else "auto"


def spell_template(find: ColumnFinder, template: str, response: str) -> tuple[str, list[str]]:
    """The template with its columns spelt as the data spells them, and those columns."""
    used: list[str] = []

    def respell(match: re.Match[str]) -> str:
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
