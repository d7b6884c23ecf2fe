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
    "truth": "final_answer ground_truth correct_answer expected_answer reference_answer answer gold reference",
    "system": "system system_prompt system_message system_instruction",
    "tools": "tools functions",
    "history": "history",
    "chosen": "chosen chosen_response response_chosen preferred preferred_output accepted",
    "rejected": "rejected rejected_response response_rejected non_preferred_output dispreferred",
    "label": "label kto_tag is_good good desirable",
    "extra": "reasoning thinking rationale explanation choices options image images audio video",
}
GOOD_OR_BAD = r"true|false|-?1|0|[01]\.0|yes|no|good|bad|(un)?desirable"
# TRL and the encoder give these names a meaning of their own.
RESERVED_COLUMNS = (
    r"(prompt|completion|image|label|environment|conversation)s?|answer|chosen|rejected|text|messages|tools"
    r"|trainer_state|log_extra|log_metric|chat_template_kwargs|.*_ids"
)


class ShapeError(ValueError):
    """`option` is the one to set. `choices` maps each likely reading to the options that select it."""

    def __init__(self, message: str, option: str, choices: dict[str, dict[str, str]] | None = None) -> None:
        super().__init__(message)
        self.option, self.choices = option, choices or {}


class MissingAnswerError(ShapeError):
    """The prompts can be read, but the rewards have nothing to compare with."""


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

    def history(self, besides: Sequence[str]) -> str:
        """The column of earlier turns as [prompt, answer] pairs."""
        column = self.first("history", besides)
        return column if all(re.match(r"\s*\[\s*[\[\]]", str(value)) for value in self.values(column)) else ""

    def ends_with_answer(self, column: str) -> bool:
        roles = r"""["'](?:role|from|speaker)["']\s*:\s*["'](\w+)"""
        last = ["".join(re.findall(roles, str(value).lower())[-1:]) for value in self.values(column)]
        answered = not last or bool({*last} & {"assistant", "gpt", "chatgpt", "model", "bot", "ai"})
        return self.holds_chats(column) and answered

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


def match_opening(find: ColumnFinder, prompt: str, taken: list[str], guessing: bool = True) -> dict[str, str]:
    """The columns of the prompt. Beside a column that the user named, no other is taken."""
    if prompt:
        return {"prompt": prompt}
    chats = [column for column in find.usual("chat", besides=taken) if find.holds_chats(column)]
    ranks = [find.usual(part, besides=taken) for part in ("prompt", "context", "text")]
    found = next(filter(None, [ranks[0], chats[:1], *ranks[1:]]), [])
    prompt = "".join(found[:1]) if guessing else find.only(found, "prompt_column")
    if not prompt or find.holds_chats(prompt):
        return {"prompt": prompt}
    taken = [*taken, prompt]
    return {"prompt": prompt, "context": find.first("context", taken), "history": find.history(taken)}


def match_judged(
    find: ColumnFinder, shape: str, prompt: str, response: str, named: list[str]
) -> dict[str, str]:
    """Pairs, or answers labelled good or bad. `named` holds the columns of a prompt template."""
    if shape == "preference":
        sides = {"chosen": response or find.first("chosen"), "rejected": find.first("rejected")}
        lack = f"Preference pairs need the columns chosen and rejected, not {list_columns(find.columns)}. Rename them"
    else:
        whole = [] if prompt or find.usual("response") else chat_columns(find)
        response = response or "".join(whole[:1]) or find.only(find.usual("response"), "response_column")
        sides = {"response": response, "label": find.first("label", [prompt, response])}
        lack = f"Good and bad examples need a column named label, beside {list_columns(find.columns)}. Add it"
    if not all(sides.values()):
        raise ShapeError(f"{lack}, or change data.format.", "format")
    return ({} if named else match_opening(find, prompt, list(sides.values()))) | sides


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


def note_answer(
    find: ColumnFinder,
    arguments: dict[str, str],
    named: str,
    needs_answer: bool,
    note: Callable[[str], object],
) -> None:
    answer = arguments.get("answer")
    if needs_answer and not answer:
        raise MissingAnswerError(
            f"The rewards need each prompt's right answer, and none of {list_columns(find.columns)} has a "
            "usual name for it. Set data.response_column, or choose other rewards.",
            "response_column",
        )
    if needs_answer and not named and answer not in find.usual("truth", "response"):
        whose = "The last message" if answer == arguments.get("prompt") else repr(answer)
        note(f"{whose} is taken as the right answer. If it is not, set data.response_column.")
    if needs_answer and "label" in arguments:
        note(
            f"{arguments['label']!r} seems to mark answers as good or bad. If not, set data.format to columns."
        )


def name_kept_columns(find: ColumnFinder, used: list[str], note: Callable[[str], object]) -> dict[str, str]:
    """The name under which a reward function gets each of the other columns."""
    kept: dict[str, str] = {}
    for column in (column for column in find.columns if column not in used):
        name = column
        while re.fullmatch(RESERVED_COLUMNS, name) or (name != column and name in find.columns):
            name += "_column"
        kept[column] = name
        if name != column:
            note(f"Your reward function gets the column {column!r} as {name!r}, since TRL uses that name.")
    return kept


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
        return "from_preference", match_judged(find, shape, prompt, response, [])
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
    if guessing and not named_response and label and find.holds_verdicts(label):
        note(f"{label!r} seems to mark answers as good or bad. If not, set data.format to columns.")
        return "from_labels", {"prompt": prompt, "response": response, "label": label}
    if find.holds_chats(prompt) or find.holds_chats(response):
        return "from_turns", {"prompt": prompt, "response": response}

    if shape == "alpaca" or (guessing and not named_prompt):
        context = find.first("context", [prompt, response])
        if context and guessing and fold_name(prompt) != "instruction":
            note(f"The prompt is {prompt!r}, then {context!r}. data.prompt_template can change that.")
        arguments = {"instruction": prompt, "context": context, "response": response}
        if history := find.history([prompt, response]):
            return "from_history", {"history": history, **arguments}
        if context:
            return "from_alpaca", arguments
    return "from_columns", {"prompt": prompt, "response": response}


def find_response(find: ColumnFinder, taken: list[str]) -> str:
    found = find.usual("response", besides=taken) or find.usual("outcome", besides=taken)
    return find.only(found, "response_column")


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


def choose_split(names: Iterable[str], evaluation: bool = False, prefer: str = "sft") -> str | None:
    """The split whose name is closest to train, or to test. A data set's only split will do for either."""
    splits = list(names)
    for word in ("test", "val", "eval", "dev") if evaluation else ("train",):
        if found := [name for name in splits if word in name.lower()]:
            return min(found, key=lambda name: (name != word, prefer not in name, len(name)))
    return splits[0] if len(splits) == 1 else None
