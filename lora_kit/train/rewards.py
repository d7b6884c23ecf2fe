"""Rewards that follow a rule. Each gives a score for each completion, as TRL asks."""

import json
import re
from collections.abc import Callable, Sequence
from fractions import Fraction

from ..io.types import Message

Completion = str | list[Message]

# A minus after a word, number or bracket is a dash or a subtraction. Commas must group three digits.
WRITTEN_NUMBER = re.compile(
    r"(?P<minus>(?<![\w)\]%-])-[$€£¥]?)?"
    r"(?:(?P<whole>(?<![\d.,/])\d+) (?=\d/\d{1,2}(?!\d)))?"
    r"(?P<digits>(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?(?:[eE][-+]?\d{1,2}\b)?|(?<![\w.])\.\d+)"
    r"(?: ?/ ?(?P<divisor>\d+(?:\.\d+)?))?(?P<percent> ?(?:%|percent\b))?",
    re.ASCII,
)


def judged_text(completion: Completion) -> str:
    """What follows the model's thinking. Thinking that never ends leaves nothing to judge."""
    text = completion if isinstance(completion, str) else completion[-1].get("content") or ""
    text = text.rpartition("</think>")[2].strip()
    return "" if text.startswith("<think>") else text


def exact_match_reward(
    completions: Sequence[Completion], answer: list[str], **columns: object
) -> list[float]:
    """1 for the right answer, whatever its case and spacing."""
    return [
        float(judged_text(written).casefold().split() == judged_text(right).casefold().split() != [])
        for written, right in zip(completions, answer, strict=True)
    ]


def plain_maths(text: str) -> str:
    """Numbers as they are typed, from LaTeX and typography."""
    text = re.sub(r"\{,\}|,\\!|(?<=\d)(?:\\,|[\u2009\u202f])(?=\d{3})", ",", text.replace("\u2212", "-"))
    text = re.sub(r"\\([$%])", r"\1", text)
    fraction = r"(\d ?)?\\[dt]?frac(?:\{(-?[\d.]+)\}|(\d))(?:\{([\d.]+)\}|(\d))"
    return re.sub(fraction, lambda m: f"{m[1][0] + ' ' if m[1] else ''}{m[2] or m[3]}/{m[4] or m[5]}", text)


def last_boxed(text: str) -> str | None:
    """What the text's last LaTeX box holds, if it has one."""
    _, found, rest = text.rpartition("\\boxed{")
    depth = 1
    for brace in re.finditer(r"[{}]", rest if found else ""):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return rest[: brace.start()]
    return None


def final_number(text: str) -> tuple[Fraction, ...]:
    """The number in \\boxed{} or after ####, or else the last one. A percentage has two readings, a range none."""
    text = plain_maths(text)
    # Further down than the last line, #### is a Markdown heading.
    marked = re.search(r"####([^\n]*)\s*\Z|#### *(\S*\d\S*) *\n", text[-2000:])
    boxed = last_boxed(text)
    if boxed is not None:
        text = boxed
    elif marked and re.search(r"\d", marked[0]):
        text = marked[1] or marked[2]
    text = re.sub(r"([a-z]\}?)\^\{?[23]\b\}?", r"\1", text)  # Units, as in cm^2.
    numbers = list(WRITTEN_NUMBER.finditer(text))
    if not numbers:
        return ()
    last = numbers[-1]
    between = text[numbers[-2].end() : last.start()] if len(numbers) > 1 else ""
    if len(last[0]) > 200 or re.fullmatch(r"[-\u2013][$€£¥]?| or [$€£¥]?", between):
        return ()
    if not (divisor := Fraction(last["divisor"] or 1)):
        return ()
    value = int(last["whole"] or 0) + Fraction(last["digits"].replace(",", "")) / divisor
    value = -value if last["minus"] else value
    return (value, value / 100) if last["percent"] else (value,)


def final_number_reward(
    completions: Sequence[Completion], answer: list[str], **columns: object
) -> list[float]:
    """1 for ending on the same number as the right answer, however it is written."""
    scores = []
    for written, right in zip(completions, answer, strict=True):
        ours, theirs = final_number(judged_text(written)), final_number(judged_text(right))
        both_percent = len(ours) == len(theirs) == 2
        scores.append(float(ours == theirs if both_percent else bool({*ours} & {*theirs})))
    return scores


def valid_json_reward(completions: Sequence[Completion], **columns: object) -> list[float]:
    """1 for a JSON object or list with nothing around it, not even a code fence."""

    def is_valid(text: str) -> bool:
        try:
            return isinstance(json.loads(text, parse_constant=int), dict | list)  # int refuses NaN.
        except (ValueError, RecursionError):
            return False

    return [float(is_valid(judged_text(completion))) for completion in completions]


def regex_reward(pattern: str) -> Callable[..., list[float]]:
    """1 where the pattern is found. A dot matches line breaks too."""
    compiled = re.compile(pattern, re.DOTALL)

    def regex_match_reward(completions: Sequence[Completion], **columns: object) -> list[float]:
        return [float(bool(compiled.search(judged_text(completion)))) for completion in completions]

    return regex_match_reward


def length_reward(target_characters: int) -> Callable[..., list[float]]:
    """1 at the target, a half at half or twice that. It never levels off, so nearer is always better."""

    def target_length_reward(completions: Sequence[Completion], **columns: object) -> list[float]:
        sizes = [len(judged_text(completion)) for completion in completions]
        return [min(size, target_characters) / max(size, target_characters) for size in sizes]

    return target_length_reward
