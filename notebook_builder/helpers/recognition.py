"""Which shape a table has, and which of its columns play which part."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

USUAL_COLUMNS = {
    "chat": "messages conversations conversation chat dialog dialogue contents turns",
    "prompt": "prompt prompts question questions instruction instructions query problem user human request q "
    "user_message user_input user_prompt prompt_text question_text "
    "frage pregunta pergunta domanda vraag 问题",
    "context": "input inputs input_text context passage",
    "response": "response responses completion completions answer answers output outputs reply assistant a "
    "solution bot gpt output_text response_text answer_text assistant_message assistant_response "
    "expected_output ideal antwort réponse reponse respuesta resposta risposta antwoord 回答 答案",
    "text": "text texts content document body article sentence",
    "outcome": "label labels category class intent sentiment target targets target_text summary translation",
    "system": "system system_prompt system_message system_instruction",
    "tools": "tools functions",
    "history": "history",
    "chosen": "chosen chosen_response response_chosen preferred preferred_output accepted",
    "rejected": "rejected rejected_response response_rejected non_preferred_output dispreferred",
    "label": "label kto_tag is_good good desirable",
    "extra": "reasoning thinking rationale explanation choices options image images audio video",
}
GOOD_OR_BAD = r"true|false|-?1|0|[01]\.0|yes|no|good|bad|(un)?desirable"


class ShapeError(ValueError):
    """`option` is the one to set. `choices` maps each likely reading to the options that select it."""

    def __init__(self, message: str, option: str, choices: dict[str, dict[str, str]] | None = None) -> None:
        super().__init__(message)
        self.option, self.choices = option, choices or {}


def fold_name(name: str) -> str:
    """'User Message', 'userMessage' and 'user_message' are one name."""
    return re.sub(r"[\W_]", "", name).casefold()


def list_columns(names: Sequence[str]) -> str:
    more = f" and {len(names) - 30} more" if len(names) > 30 else ""
    return ", ".join(repr(name[:60]) for name in names[:30]) + more


class ColumnFinder:
    def __init__(self, columns: Sequence[str], sample: Iterable[dict]) -> None:
        self.columns, self.sample = list(columns), list(sample)

    def values(self, column: str) -> list[Any]:
        return [record[column] for record in self.sample if record.get(column) not in (None, "", [])]

    def usual(self, *parts: str, besides: Sequence[str] = ()) -> list[str]:
        names = [fold_name(name) for part in parts for name in USUAL_COLUMNS[part].split()]
        found = [column for column in self.columns if fold_name(column) in names and column not in besides]
        found.sort(key=lambda column: names.index(fold_name(column)))
        return [column for column in found if self.values(column)] or found

    def first(self, part: str, besides: Sequence[str] = ()) -> str:
        return next(iter(self.usual(part, besides=besides)), "")

    def spelled(self, name: str, option: str) -> str:
        """The column that the user means by `name`."""
        alike = [column for column in self.columns if fold_name(column) == fold_name(name)]
        if name in self.columns or len(alike) == 1:
            return name if name in self.columns else alike[0]
        braces = " Write {{ and }} for plain braces." if option == "prompt_template" else ""
        message = (
            f"There is no column {name!r:.80}. Set data.{option} from these: {list_columns(self.columns)}."
        )
        raise ShapeError(message + braces, option)

    def only(self, found: list[str], option: str) -> str:
        if len(found) == 1:
            return found[0]
        part = option.removesuffix("_column")
        choices = {f"Take the {part} from {column}": {option: column} for column in found}
        if found:
            raise ShapeError(
                f"The {part} could be any of {list_columns(found)}. Set data.{option}.", option, choices
            )
        raise ShapeError(
            f"No column has a usual name for the {part}. The columns are {list_columns(self.columns)}. Set "
            "data.prompt_column and data.response_column, or build the prompt with data.prompt_template.",
            option,
        )

    def holds_chats(self, column: str) -> bool:
        values = self.values(column)
        if not values:
            return fold_name(column) in USUAL_COLUMNS["chat"].split()
        opening = r"""\s*(\{'messages': )?\[\s*'?\{.*?["'](role|from|speaker)["']\s*:"""
        return 2 * sum(bool(re.match(opening, str(value), re.I | re.S)) for value in values) >= len(values)

    def holds_verdicts(self, column: str) -> bool:
        values = self.values(column)
        verdicts = sum(bool(re.fullmatch(GOOD_OR_BAD, str(value).strip(), re.I)) for value in values)
        return verdicts >= 0.9 * len(values) and bool(values or not self.sample)

    def opens_with_prompt(self, column: str) -> bool:
        asks = r"""["'](role|from|speaker)["']\s*:\s*["'](user|human)"""
        values = self.values(column)
        return self.holds_chats(column) and (not values or any(re.search(asks, str(v), re.I) for v in values))


def recognise_shape(
    columns: Sequence[str],
    sample_records: Iterable[dict],
    *,
    format: str = "auto",
    prompt_column: str = "",
    response_column: str = "",
    prompt_template: str = "",
    note: Callable[[str], object] = print,
) -> tuple[str, dict[str, str]]:
    """The name of the from_... function that reads these records, and its keyword arguments.

    `note` is told of every choice between two readings, and of unused columns that seem to matter.
    """
    find = ColumnFinder(columns, sample_records)
    prompt = prompt_column and find.spelled(prompt_column, "prompt_column")
    response = response_column and find.spelled(response_column, "response_column")
    if prompt and prompt == response and not prompt_template:
        raise ShapeError(f"{prompt!r} is both prompt and response. Change one of the two.", "response_column")
    if prompt_template and format not in ("auto", "columns", "alpaca"):
        message = (
            f"A prompt template does not apply to the shape {format}. Clear it, or set data.format to auto."
        )
        raise ShapeError(message, "prompt_template", {"Use the template": {"format": "auto"}})

    if prompt_template:
        function, arguments, used = match_template(find, prompt_template, response)
    else:
        shape = format if format != "auto" else likely_shape(find, prompt, response, note)
        function, arguments = match_columns(find, shape, prompt, response, format == "auto", note)
        arguments = {key: column for key, column in arguments.items() if column}
        used = list(arguments.values())
    optional = {"system": "system"} if function != "from_text" else {}
    if function in ("from_messages", "from_turns"):
        optional["tools_column"] = "tools"
    arguments |= {key: column for key, part in optional.items() if (column := find.first(part, used))}
    note_unused(find, function, [*used, *arguments.values()], note)
    return function, arguments


def likely_shape(find: ColumnFinder, prompt: str, response: str, note: Callable[[str], object]) -> str:
    if response and find.opens_with_prompt(response):
        return "messages"
    if prompt and not response and find.holds_chats(prompt) and not find.usual("response", "chosen"):
        return "messages"
    askers = ["prompt", "context"] if response in find.usual("text") else ["prompt", "context", "text"]
    if response and (prompt or find.usual(*askers, besides=[response])):
        return "columns"
    if response:
        if len(find.columns) > 1:
            note(f"{response!r} is read as plain text. If it answers another column, set data.prompt_column.")
        return "text"

    pairs = find.usual("chosen") and find.usual("rejected")
    if not prompt and chat_columns(find):
        if pairs:
            note("The messages are used, not the chosen and rejected answers. See data.format.")
        return "messages"
    if pairs:
        return "preference"
    texts, outcomes = find.usual("text"), find.usual("outcome")
    if prompt or not texts or find.usual("prompt", "context", "response"):
        return "columns"
    if any(fold_name(column) in ("role", "speaker") for column in find.columns):
        raise ShapeError(
            f"Each row seems to be one message ({list_columns(find.columns)}). Put each conversation in "
            "one row, as a list under 'messages', or set data.format to text to train on the words alone.",
            "format",
        )
    if outcomes:
        choices = {
            f"Answer {texts[0]} with {o}": {"prompt_column": texts[0], "response_column": o} for o in outcomes
        }
        raise ShapeError(
            f"The columns {list_columns(find.columns)} can be read in two ways. To learn {outcomes[0]!r} "
            f"from {texts[0]!r}, set data.prompt_column and data.response_column. To learn the text itself, "
            "set data.format to text.",
            "prompt_column",
            choices | {"Train on the text itself": {"format": "text"}},
        )
    return "text"


def chat_columns(find: ColumnFinder) -> list[str]:
    """Columns of whole conversations: those with a usual name, or else any."""
    named = [column for column in find.usual("chat") if find.holds_chats(column)]
    if named or find.usual("response", "chosen"):
        return named[:1]
    return [column for column in find.columns if find.holds_chats(column)]


def match_columns(
    find: ColumnFinder, shape: str, prompt: str, response: str, guessing: bool, note: Callable[[str], object]
) -> tuple[str, dict[str, str]]:
    if shape in ("messages", "text"):
        found = chat_columns(find) or find.usual("chat") if shape == "messages" else find.usual("text")[:1]
        found = found or find.columns
        return f"from_{shape}", {"column": response or prompt or find.only(found, "response_column")}
    if shape == "preference":
        chosen, rejected = response or find.first("chosen"), find.first("rejected")
        if not chosen or not rejected:
            message = (
                f"Preference pairs need the columns chosen and rejected, not {list_columns(find.columns)}."
            )
            raise ShapeError(message + " Rename them, or change data.format.", "format")
        prompt = prompt or find.first("prompt") or find.first("context")
        return "from_preference", {"prompt": prompt, "chosen": chosen, "rejected": rejected}
    return match_exchange(find, shape, prompt, response, guessing, note)


def match_exchange(
    find: ColumnFinder, shape: str, prompt: str, response: str, guessing: bool, note: Callable[[str], object]
) -> tuple[str, dict[str, str]]:
    named_prompt, named_response = bool(prompt), bool(response)
    if not prompt:
        ranks = (find.usual(part, besides=[response]) for part in ("prompt", "context", "text"))
        prompt = find.only(next(filter(None, ranks), []), "prompt_column")
    response = response or find_response(find, [prompt])
    loose_prompt = not named_prompt and prompt in find.usual("text")
    if loose_prompt or (not named_response and not find.usual("response")):
        note(f"{response!r} is taken as the answer to {prompt!r}. If it is not, set data.prompt_column.")

    label = find.first("label", [prompt, response])
    if shape == "labels" and not label:
        message = f"Good and bad examples need a column named label, beside {list_columns(find.columns)}."
        raise ShapeError(message + " Add it, or change data.format.", "format")
    if shape == "labels" or (guessing and not named_response and label and find.holds_verdicts(label)):
        if guessing:
            note(f"{label!r} seems to mark answers as good or bad. If not, set data.format to columns.")
        return "from_labels", {"prompt": prompt, "response": response, "label": label}
    if find.holds_chats(prompt) or find.holds_chats(response):
        return "from_turns", {"prompt": prompt, "response": response}

    if shape == "alpaca" or (guessing and not named_prompt):
        context = find.first("context", [prompt, response])
        history = find.first("history", [prompt, response])
        if context and guessing and fold_name(prompt) != "instruction":
            note(f"The prompt is {prompt!r}, then {context!r}. data.prompt_template can change that.")
        arguments = {"instruction": prompt, "context": context, "response": response}
        if history and all(re.match(r"\s*\[\s*[\[\]]", str(value)) for value in find.values(history)):
            return "from_history", {"history": history, **arguments}
        if context:
            return "from_alpaca", arguments
    return "from_columns", {"prompt": prompt, "response": response}


def find_response(find: ColumnFinder, taken: list[str]) -> str:
    found = find.usual("response", besides=taken) or find.usual("outcome", besides=taken)
    return find.only(found, "response_column")


def match_template(find: ColumnFinder, template: str, response: str) -> tuple[str, dict[str, str], list[str]]:
    used = []

    def respell(match: re.Match) -> str:
        if match[1] is None:
            return match[0]
        used.append(find.spelled(match[1], "prompt_template"))
        return "{" + used[-1] + "}"

    template = re.sub(r"\{\{|\}\}|\{([^{}]+)\}", respell, template)
    if not used:
        message = f"The template names no column. Put one in braces: {list_columns(find.columns)}."
        raise ShapeError(message, "prompt_template")
    response = response or find_response(find, used)
    if response in used:
        message = f"The template holds {response!r}, which is also the answer. Take it out of the template."
        raise ShapeError(message, "prompt_template")
    return "from_template", {"template": template, "response": response}, [*used, response]


def note_unused(find: ColumnFinder, function: str, used: list[str], note: Callable[[str], object]) -> None:
    telling = find.usual(*(part for part in USUAL_COLUMNS if part != "outcome"))
    if function == "from_messages" and not find.usual("response"):
        used = used + find.usual("prompt")  # Many chat sets repeat the first message in such a column.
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


def choose_split(names: Iterable[str], evaluation: bool = False) -> str | None:
    """The split whose name is closest to train, or to test. A data set's only split will do for either."""
    splits = list(names)
    for word in ("test", "val", "eval", "dev") if evaluation else ("train",):
        if found := [name for name in splits if word in name.lower()]:
            return min(found, key=lambda name: (name != word, "sft" not in name, len(name)))
    return splits[0] if len(splits) == 1 else None
