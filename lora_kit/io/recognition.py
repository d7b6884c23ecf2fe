"""Which shape a table has, and which of its columns play which part."""

import re
from collections.abc import Sequence

from .column_finder import ColumnFinder, ShapeError, list_columns
from .labelled_columns import match_labelled
from .options import ReadOptions
from .paths import named_columns, paths_inside
from .preference_columns import match_judged
from .reward_columns import match_prompts, name_kept_columns, note_answer
from .supervised_columns import find_response, likely_shape, match_columns, match_text_and_answer
from .types import RowMapping
from .unused_columns import note_unused, warn_of_rejected, warn_of_unused


def recognise_shape(find: ColumnFinder, options: ReadOptions, wanted: Sequence[str]) -> RowMapping:
    """`wanted` holds the shapes that can be trained on. Raises ShapeError."""
    format, needs_answer = options.format, options.needs_answer
    prompt = options.prompt_column and find.spelled(options.prompt_column, "prompt_column")
    response = options.response_column and find.spelled(options.response_column, "response_column")
    if prompt and prompt == response and not options.prompt_template:
        raise ShapeError(
            "same_column_twice",
            f"{prompt!r} is both prompt and response. Change one of the two.",
            "response_column",
        )
    if options.prompt_template and format in ("messages", "text"):
        message = (
            f"A prompt template does not apply to the shape {format}. Clear it, or set data.format to auto."
        )
        raise ShapeError(
            "template_does_not_apply", message, "prompt_template", {"Use the template": {"format": "auto"}}
        )

    template, named = spell_template(find, options.prompt_template, response)
    chosen = [prompt, response, *named]
    find.ignore_index(besides=chosen)
    if not any(chosen):
        refuse_token_ids(find)
    rewarded = "prompts" in wanted or format == "prompts"
    shape = format if format != "auto" or rewarded else judged_shape(find, wanted, response)
    if rewarded:
        function = "from_prompts"
        arguments = match_prompts(find, shape, prompt, response, named, needs_answer)
    elif shape in ("preference", "labels"):
        function, arguments = f"from_{shape}", match_judged(find, shape, prompt, response, named)
    elif template:
        function, arguments = "from_template", {"response": response or find_response(find, named)}
    else:
        shape = shape if shape != "auto" else likely_shape(find, prompt, response)
        if shape == "text" and format == "auto" and needs_answer:
            shape, (prompt, response) = "columns", match_text_and_answer(find, response)
        function, arguments = match_columns(find, shape, prompt, response, format == "auto")
    arguments = {key: column for key, column in arguments.items() if column}
    optional = {"system": "system"} if function != "from_text" else {}
    if function in ("from_messages", "from_turns", "from_prompts", "from_preference", "from_labels"):
        optional["tools_column"] = "tools"
    used = [*named, *arguments.values()]
    arguments |= {key: column for key, part in optional.items() if (column := find.first(part, used))}
    used = list(arguments.values())
    keywords: dict[str, object] = {"template": template, **arguments} if template else {**arguments}
    if rewarded and needs_answer and "answer" in arguments:
        note_answer(find, arguments, response)
        keywords["needs_answer"] = True
    if not (rewarded and options.keep_columns):
        warned = warn_of_unused(find, [*named, *used], keywords)
        note_unused(find, function, [*named, *used, *warned], keywords)
    elif kept := name_kept_columns(find, used):
        keywords["keep"] = kept
    if function not in ("from_turns", "from_labels"):
        note_nested_answers(find, arguments.get("column" if function == "from_text" else "response", ""))
    return function, keywords


def recognise_labelled(find: ColumnFinder, options: ReadOptions) -> RowMapping:
    """For a classifier's rows. Raises ShapeError."""
    template, named = spell_template(find, options.prompt_template, options.response_column)
    chosen = (options.prompt_column, options.response_column)
    find.ignore_index(besides=chosen)
    arguments = match_labelled(find, options, named) | ({"template": template} if template else {})
    if "chat" not in arguments:
        warn_of_rejected(find, named_columns(arguments))
        note_unused(find, "from_labelled_text", named_columns(arguments), arguments)
    return "from_labelled_text", arguments


def note_nested_answers(find: ColumnFinder, column: str) -> None:
    nested = [record[column] for record in find.sample if isinstance(record.get(column), list | dict)]
    if nested and find.holds_token_ids(column):
        message = f"{column!r} holds lists of numbers, which are trained as text."
        find.note("token_ids_as_text", f"{message} If they are token ids, decode them first.")
    elif nested:
        message = f"{column!r} holds lists or objects, so the model learns to answer with their JSON."
        if path := next(paths_inside(nested[0], column), ""):
            message += f" For one value, set data.response_column to a path such as {path!r:.80}."
        find.note("nested_answers", message, "response_column" if path else "source")


def refuse_token_ids(find: ColumnFinder) -> None:
    ids = [column for column in find.columns if find.holds_token_ids(column)]
    named = [column for column in ids if re.search(r"(^|_)(ids|tokens)$", column.lower())]
    if named and not find.usual("chat", "prompt", "context", "text", "chosen", besides=ids):
        message = (
            f"The rows are token ids already, in {list_columns(named)}. Ids suit only the tokenizer that made "
            "them, so export the text that they were made from, or decode them with that tokenizer."
        )
        raise ShapeError("already_tokenized", message)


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
        raise ShapeError("template_without_column", message, "prompt_template")
    if response in used:
        message = f"The template holds {response!r}, which is also the answer. Take it out of the template."
        raise ShapeError("answer_in_template", message, "prompt_template")
    return template, used
