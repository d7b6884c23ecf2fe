"""Text that would be trained as it stands, and probably should not be: placeholders, control tokens and the like."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache

from lora_kit.io.types import Row

from ..recipe import Fix, Problem
from .lengths import messages_of, unusual_rows
from .records import Source, about_rows

PLACEHOLDER = re.compile(r"\{\{ ?[^\W\d][\w .-]{0,40}\}\}")
SHEET_ERROR = re.compile(r"#(N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!|SPILL!|CALC!)")
# The last number of an answer, with a comma that cannot be grouping thousands.
DECIMAL_COMMA = re.compile(r"(?<![\d,.(\[])(\d+,(\d\d?|\d{4,})|0,\d+|\d{1,3}(\.\d{3})+,\d+)(?=\D*$)")
# <s> and </s> are HTML too, so they count only at the ends.
CONTROL_TOKEN = re.compile(
    r"<[|｜][\w▁/]{1,30}[|｜]>|<\|turn>|<turn\|>|<(start|end)_of_turn>|<[be]os>|\[/?INST\]|<</?SYS>>"
    r"|\A<s>(?!.*</s>.)|</s>\s*\Z"
)
TURN_OPENING = re.compile(
    r"im_start|start_header_id|start_of_(turn|role)|\|turn>|INST\]|\W(user|start)\W", re.I
)


def answers_of(row: Row) -> list[str]:
    return [message["content"] for message in messages_of(row) if message["role"] == "assistant"]


def texts_of(row: Row) -> list[str]:
    return [row["text"]] if "text" in row else [message["content"] for message in messages_of(row)]


def has_inline_reasoning(source: Source) -> bool:
    return any("</think>" in answer for _, row in unusual_rows(source) for answer in answers_of(row))


@lru_cache(maxsize=4)
def check_texts(source: Source) -> tuple[Problem, ...]:
    unfilled: dict[int, str] = {}
    errors: dict[int, str] = {}
    for number, row in unusual_rows(source):
        if found := PLACEHOLDER.search(" ".join(answers_of(row))):
            unfilled[number] = found[0]
        if error := next(filter(SHEET_ERROR.fullmatch, texts_of(row)), ""):
            errors[number] = error
    commas: dict[int, str] = {}
    for number, row in zip(source.numbers, source.rows, strict=True) if source.shape == "prompts" else ():
        answer = row.get("answer", "")
        if found := DECIMAL_COMMA.search(answer[-200:]):
            commas[number] = found[0]
        if found := PLACEHOLDER.search(answer):
            unfilled[number] = found[0]
        if SHEET_ERROR.fullmatch(answer):
            errors[number] = answer
    faults = (
        (
            unfilled,
            "an unfilled placeholder",
            "The model would learn to write it. Fill it in, unless that is meant.",
        ),
        (errors, "a spreadsheet's error", "It is trained as text. Mend the formula, or remove those rows."),
        (
            commas,
            "a decimal comma",
            "Rewards read 3,5 as two numbers, and not as 3.5. Write a decimal point.",
        ),
    )
    return tuple(
        Problem("warning", source.key, f"{_with_example(source, found, fault)} {advice}")
        for found, fault, advice in faults
        if found
    )


def _with_example(source: Source, found: dict[int, str], fault: str) -> str:
    return about_rows(source, sorted(found), f"{fault}, such as {next(iter(found.values()))!r}")


@lru_cache(maxsize=4)
def _control_tokens(source: Source) -> dict[str, list[int]]:
    """The rows that hold each."""
    found: dict[str, list[int]] = {}
    for number, row in unusual_rows(source):
        texts = [text for text in texts_of(row) if "<" in text or "INST]" in text]
        for token in dict.fromkeys(
            match[0].strip() for text in texts for match in CONTROL_TOKEN.finditer(text)
        ):
            found.setdefault(token, []).append(number)
    return found


def check_control_tokens(
    source: Source, own_tokens: Collection[str] | None, chat_template: str
) -> Iterator[Problem]:
    """`own_tokens` are those of the model, or None when its tokenizer is not at hand."""
    found = _control_tokens(source)

    def rows_with(tokens: list[str]) -> dict[int, str]:
        return dict(sorted({number: token for token in reversed(tokens) for number in found[token]}.items()))

    # Mistral's first tokenizers spell these with ordinary tokens.
    foreign = [t for t in found if own_tokens is not None and t not in own_tokens and "INST]" not in t]
    if foreign:
        message = _with_example(source, rows_with(foreign), "another model's control token")
        advice = "This model reads it as plain text, and would learn to write it. Remove it from the data."
        yield Problem("warning", source.key, f"{message} {advice}")
    if source.shape in ("text", "passages") or chat_template == "none":
        return
    if openings := [token for token in found if TURN_OPENING.search(token)]:
        message = _with_example(source, rows_with(openings), "the marks of a chat template already applied")
        advice = "The model's template would be put around them again. Give the bare messages"
        if foreign:
            yield Problem("warning", source.key, f"{message} {advice}.")
        else:
            fix = Fix("Apply no template", {"model.chat_template": "none"})
            yield Problem(
                "warning", source.key, f"{message} {advice}, or set model.chat_template to none.", (fix,)
            )
    elif others := [token for token in found if token not in foreign]:
        message = _with_example(source, rows_with(others), "a control token")
        yield Problem(
            "warning", source.key, f"{message} The chat template adds its own, so remove it from the data."
        )
