"""Faults in rows that show without a tokenizer. Each kind of data lists those that can befall it."""

import re
from collections.abc import Hashable, Iterator, Mapping

from ..io.notes import Level, Note, list_numbers
from ..io.rows import judged_turns, messages_of
from ..io.types import Message, Row
from .dataset import Dataset

# UTF-8 that was once read as cp1252, the sign for a lost letter, NUL, and terminal colour codes.
GARBLED = re.compile("Ã[\xa1-\xbf]|â€|\ufffd|\x00|\x1b")
PLACEHOLDER = re.compile(r"\{\{ ?[^\W\d][\w .-]{0,40}\}\}")
SHEET_ERROR = re.compile(r"#(N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!|SPILL!|CALC!)")
# The last number of an answer, with a comma that cannot be grouping thousands.
DECIMAL_COMMA = re.compile(r"(?<![\d,.(\[])(\d+,(\d\d?|\d{4,})|0,\d+|\d{1,3}(\.\d{3})+,\d+)(?=\D*$)")


def answers_of(row: Row) -> list[str]:
    return [message["content"] for message in messages_of(row) if message["role"] == "assistant"]


def texts_of(row: Row) -> list[str]:
    return [row["text"]] if "text" in row else [message["content"] for message in messages_of(row)]


def warn_of_rows(
    dataset: Dataset, code: str, found: Mapping[int, str] | list[int], fault: str, advice: str
) -> Iterator[Note]:
    """`found` holds the numbers of the rows that have the fault, if any, and may give an example for each."""
    if found:
        example = f", such as {next(iter(found.values()))!r}" if isinstance(found, Mapping) else ""
        numbers = sorted(found)
        yield Note(
            code, f"{dataset.rows_with(numbers, fault + example)} {advice}", level="warning", rows=numbers
        )


def _row_key(row: Row) -> tuple[Hashable, Hashable]:
    """Hashes of what is asked (None for plain text), and of the answer."""
    if "text" in row:
        return None, hash(row["text"])
    if "messages" not in row:
        answers = [value for name, value in row.items() if name != "prompt"]
        return hash(repr(row["prompt"])), hash(repr(answers))
    turns = [(turn["role"], turn["content"]) if len(turn) == 2 else repr(turn) for turn in row["messages"]]
    return hash((repr(row.get("tools")), *turns[:-1])), hash(turns[-1])


def check_repeats(dataset: Dataset, one_answer: bool = False) -> Iterator[Note]:
    """With `one_answer`, a prompt that has several answers is noted too."""
    first_of_row: dict[int, int] = {}
    first_of_prompt: dict[Hashable, int] = {}
    repeats: dict[int, int] = {}
    conflicts: dict[int, int] = {}
    for at, key in enumerate(map(_row_key, dataset.rows)):
        if (first := first_of_row.setdefault(hash(key), at)) != at:
            repeats[at] = first
        elif one_answer and (first := first_of_prompt.setdefault(key[0], at)) != at:
            conflicts[at] = first

    def note(code: str, found: dict[int, int], fault: str, advice: str = "", level: Level = "notice") -> Note:
        later, earlier = (dataset.numbers[at] for at in next(iter(found.items())))
        example = f"Compare {list_numbers([earlier, later], dataset.unit)}."
        numbers = [dataset.numbers[at] for at in found]
        return Note(code, f"{dataset.rows_with(numbers, fault)} {example}{advice}", level=level, rows=numbers)

    if repeats:
        advice = " Duplicates are kept, so they count more than once."
        yield note("duplicate_rows", repeats, "the same content as an earlier one", advice, "warning")
    if conflicts:
        yield note("conflicting_answers", conflicts, "an earlier row's prompt but another answer")


def check_turn_order(dataset: Dataset) -> Iterator[Note]:
    faults: dict[str, list[int]] = {}
    for number, row in dataset.numbered:
        answer = row.get("chosen") or row.get("completion") or [{"role": "assistant"}]
        if fault := _order_fault(row.get("messages") or row["prompt"] + answer):
            faults.setdefault(fault, []).append(number)
    for fault, numbers in faults.items():
        message = dataset.rows_with(numbers, f"broken turn order ({fault})")
        yield Note("turn_order", message, level="warning", rows=numbers)


def _order_fault(messages: list[Message]) -> str | None:
    previous, called = None, False
    for message in messages:
        role = message["role"]
        if role == "system" and previous:
            return "a system message after the start"
        if role == "assistant" and previous in (None, "system"):
            return "the assistant speaks before the user"
        if role == "tool" and not called:
            return "a tool result that follows no tool call"
        if role == previous and role != "tool":
            return f"two {role} messages in a row"
        previous, called = role, role == "tool" or "tool_calls" in message
    if previous != "assistant":
        return "the last message is not the assistant's, so it teaches nothing"
    return None


def check_garbled(dataset: Dataset) -> Iterator[Note]:
    found: dict[int, str] = {}
    for number, row in dataset.numbered:
        text = "".join(texts_of(row)) + row.get("answer", "")
        if (not text.isascii() or "\x00" in text or "\x1b" in text) and (match := GARBLED.search(text)):
            found[number] = text[max(0, match.start() - 10) : match.end() + 10]
    yield from warn_of_rows(
        dataset, "garbled_text", found, "garbled characters", "The model would learn them as they are."
    )


def check_leftovers(dataset: Dataset) -> Iterator[Note]:
    """Of the template or the spreadsheet that made the rows."""
    answered = [(number, row) for number, row in dataset.numbered if "answer" in row]
    unfilled: dict[int, str] = {}
    errors: dict[int, str] = {}
    for number, row in dataset.unusual_rows + answered:
        if found := PLACEHOLDER.search(" ".join([*answers_of(row), row.get("answer", "")])):
            unfilled[number] = found[0]
        if error := next(filter(SHEET_ERROR.fullmatch, [*texts_of(row), row.get("answer", "")]), ""):
            errors[number] = error
    advice = "The model would learn to write it. Fill it in, unless that is meant."
    yield from warn_of_rows(dataset, "unfilled_placeholder", unfilled, "an unfilled placeholder", advice)
    advice = "It is trained as text. Fix the formula, or remove those rows."
    yield from warn_of_rows(dataset, "spreadsheet_error", errors, "a spreadsheet's error", advice)


def check_decimal_commas(dataset: Dataset) -> Iterator[Note]:
    endings = ((number, row.get("answer", "")[-200:]) for number, row in dataset.numbered)
    found = {number: match[0] for number, ending in endings if (match := DECIMAL_COMMA.search(ending))}
    advice = "Rewards read 3,5 as two numbers, and not as 3.5. Write a decimal point."
    return warn_of_rows(dataset, "decimal_comma", found, "a decimal comma", advice)


def check_weights(dataset: Dataset) -> Iterator[Note]:
    found = [
        number for number, row in dataset.unusual_rows if any(turn.get("weight") for turn in row["messages"])
    ]
    fault = "an answer whose weight is neither 0 nor 1"
    return warn_of_rows(dataset, "weight_ignored", found, fault, "It is trained like the rest.")


def check_judgements(dataset: Dataset) -> Iterator[Note]:
    """Pairs and labels that say nothing, that contradict an earlier row, or that judge more than an answer."""
    same, contrary, mixed, seen = [], [], [], set()
    said: object
    opposite: object
    for number, row in dataset.numbered:
        if "label" in row:
            said, opposite = (row["completion"], row["label"]), (row["completion"], not row["label"])
        else:
            said, opposite = (row["chosen"], row["rejected"]), (row["rejected"], row["chosen"])
        if said == opposite:
            same.append(number)
        elif repr((row["prompt"], opposite)) in seen:
            contrary.append(number)
        seen.add(repr((row["prompt"], said)))
        if any(turn["role"] != "assistant" for turn in judged_turns(row)):
            mixed.append(number)
    if same:
        level: Level = "error" if len(same) == len(dataset.rows) else "warning"
        message = dataset.rows_with(same, "the same answer on both sides")
        yield Note("identical_pair", f"{message} They teach nothing.", level=level, rows=same)
    fault = "the opposite verdict to an earlier one"
    yield from warn_of_rows(dataset, "contradicting_rows", contrary, fault, "The two cancel out.")
    fault, advice = (
        "a user's or a tool's turn inside an answer",
        "That turn is judged too. Move it into the prompt.",
    )
    yield from warn_of_rows(dataset, "turn_inside_answer", mixed, fault, advice)
