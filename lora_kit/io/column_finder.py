"""Finding a table's columns by their usual names and by what they hold."""

import re
from collections.abc import Iterable, Sequence

from .notes import DataError, Noted
from .paths import paths_inside
from .types import Record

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
    "outcome": "label labels category class intent sentiment target targets target_text summary translation "
    "correct correct_answer correct_option answer_key",
    "truth": "final_answer ground_truth correct_answer expected_answer reference_answer answer gold reference",
    "system": "system system_prompt system_message system_instruction",
    "tools": "tools functions",
    "history": "history",
    "chosen": "chosen chosen_response response_chosen preferred preferred_output accepted "
    "chosen_messages chosen_conversation chosen_answer chosen_completion",
    "rejected": "rejected rejected_response response_rejected non_preferred_output dispreferred "
    "rejected_messages rejected_conversation rejected_answer rejected_completion",
    "label": "label kto_tag is_good good desirable",
    "verdict": "correct is_correct thumbs_up liked helpful approved",
    "extra": "reasoning thinking rationale explanation background hint evidence kontext contexte contexto "
    "contesto kontekst контекст 背景 上下文 文脈 문맥 سياق संदर्भ",
    # Of a table with one message a row:
    "chat_id": "conversation_id conv_id chat_id dialog_id dialogue_id session_id thread_id ticket_id "
    "conversation chat dialog dialogue session thread ticket id",
    "role": "role speaker from author sender",
    "message": "content message text value utterance body message_text",
    "position": "turn turn_id turn_index turn_number message_index position order sequence seq",
    "parent": "parent_id parent_message_id",
}
GOOD_OR_BAD = r"true|false|-?1|0|[01]\.0|yes|no|good|bad|(un)?desirable"


class ShapeError(DataError):
    """It is not clear which column plays which part."""


def fold_name(name: str) -> str:
    """'User Message', 'userMessage' and 'user_message' are one name."""
    return re.sub(r"[\W_]", "", name).casefold()


def list_columns(names: Sequence[str]) -> str:
    more = f" and {len(names) - 30} more" if len(names) > 30 else ""
    return ", ".join(repr(name[:60]) for name in names[:30]) + more


def is_binary(cell: object) -> bool:
    """Some writers of Parquet store text as bytes too."""
    return isinstance(cell, bytes) and cell.decode(errors="ignore").encode() != cell


class ColumnFinder(Noted):
    """It notes each choice between two readings, and the columns that are not used."""

    def __init__(self, columns: Sequence[str], sample: Iterable[Record]) -> None:
        super().__init__()
        self.sample = list(sample)
        binary = {column for record in self.sample for column, cell in record.items() if is_binary(cell)}
        self.columns = [column for column in columns if column not in binary]

    def values(self, column: str) -> list[object]:
        return [record[column] for record in self.sample if record.get(column) not in (None, "", [])]

    def usual(self, *parts: str, besides: Sequence[str] = ()) -> list[str]:
        names = [fold_name(name) for part in parts for name in USUAL_COLUMNS[part].split()]
        # Beside B, A is an option and not the answer.
        if "a" in names and "b" in map(fold_name, self.columns):
            names.remove("a")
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
        raise ShapeError("no_such_column", message + self.path_advice() + braces, option)

    def only(self, found: list[str], option: str) -> str:
        if len(found) == 1:
            return found[0]
        part = option.removesuffix("_column")
        choices = {f"Take the {part} from {column}": {option: column} for column in found}
        if found:
            raise ShapeError(
                "ambiguous_column",
                f"The {part} could be any of {list_columns(found)}. Set data.{option}.",
                option,
                choices,
            )
        raise ShapeError(
            "column_not_found",
            f"No column has a usual name for the {part}. The columns are {list_columns(self.columns)}. Set "
            "data.prompt_column and data.response_column, or build the prompt with data.prompt_template."
            + self.path_advice(),
            option,
        )

    def path_advice(self) -> str:
        cells = self.sample[0].items() if self.sample else ()
        paths = [path for column, cell in cells for path in paths_inside(cell, column) if path != column]
        return f" A path names a value inside a column: {list_columns(paths[:10])}." if paths else ""

    def ignore_index(self, besides: Sequence[str]) -> None:
        self.columns = [column for column in self.columns if column in besides or not self.is_index(column)]

    def is_index(self, column: str) -> bool:
        """The row numbers that pandas and R write, under no name or a made-up one."""
        if not re.fullmatch(r"column 1|unnamed|Unnamed: 0(\.\d+)?|__index_level_\d+__", column):
            return False
        numbers = list(map(str, self.values(column)))
        return all(map(str.isdecimal, numbers)) and (column != "column 1" or len({*numbers}) == len(numbers))

    def holds_token_ids(self, column: str) -> bool:
        values = self.values(column)
        return bool(values) and all(re.fullmatch(r"\[[-\d\s,.\[\]]+\]", str(value)) for value in values)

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


def chat_columns(find: ColumnFinder) -> list[str]:
    """Columns of whole conversations: those with a usual name, or else any."""
    named = [column for column in find.usual("chat") if find.holds_chats(column)]
    if named or find.usual("response", "chosen"):
        return named[:1]
    return [column for column in find.columns if find.holds_chats(column)]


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
