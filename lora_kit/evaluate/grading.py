"""How an answer of each kind is graded, and the metrics that sum the grades up."""

import json
import re
from collections.abc import Collection
from contextlib import suppress

from ..io.answer_kinds import NUMBER, SQL, AnswerKind, parse_json
from .metric import LOSS, Metric, Outcome, averaged

FIELD = "field "  # Among an Outcome's values, this opens the name of each field's grades.


def grade_label(expected: str, answer: str) -> dict[str, float]:
    return {"accuracy": answer == expected}


def macro_f1(outcome: Outcome) -> float | None:
    """Every label counts alike, however rare it is."""
    from sklearn.metrics import f1_score

    if not outcome.samples:
        return None
    _, expected, answers = zip(*outcome.samples, strict=True)
    return float(f1_score(expected, answers, average="macro"))


def fields_of(value: object, path: str = "") -> dict[str, object]:
    """Each plain value under its path, such as items[0].name."""
    if isinstance(value, dict) and value:
        parts = {f"{path}.{key}".lstrip("."): item for key, item in value.items()}
    elif isinstance(value, list) and value:
        parts = {f"{path}[{at}]": item for at, item in enumerate(value)}
    else:
        return {path: (isinstance(value, bool), value)}  # Python takes true for 1.
    return {name: leaf for part, item in parts.items() for name, leaf in fields_of(item, part).items()}


def grade_json(expected: str, answer: str) -> dict[str, float]:
    """A field is wrong if it differs, is missing or is made up. The order of keys does not count."""
    wanted, given = (
        {} if value is None else fields_of(value) for value in map(parse_json, (expected, answer))
    )
    right = {FIELD + name: float(wanted.get(name) == given.get(name)) for name in wanted | given}
    share = sum(right.values()) / len(right) if right else answer == expected
    return {"valid_json": bool(given), "field_accuracy": share, **right}


def grade_number(expected: str, answer: str) -> dict[str, float]:
    """By the value of the last number, so that 1,200.0 is 1200."""
    found = [re.findall(NUMBER, text) for text in (expected, answer)]
    if not all(found):
        return {"accuracy": answer == expected}
    wanted, given = (float(numbers[-1].replace(",", "")) for numbers in found)
    return {"accuracy": given == wanted, "mean_error": abs(given - wanted)}


def calls_in(text: str) -> object:
    """The JSON objects in a text. Where a template writes calls in another way, its words."""
    objects, end = [], 0
    while (start := text.find("{", end)) >= 0:
        end = start + 1
        with suppress(ValueError, RecursionError):
            value, end = json.JSONDecoder().raw_decode(text, start)
            objects.append(value)
    return fields_of(objects) if objects else text.split()


def grade_call(expected: str, answer: str, names: Collection[str]) -> dict[str, float]:
    """Where no tool should be called, any answer that calls none is right."""
    # Every template puts a mark, and never a space, before the name of a tool that is called.
    wanted, given = (
        [name for name in names for _ in re.findall(rf"(?<=[^\w\s]){re.escape(name)}(?![\w-])", text)]
        for text in (expected, answer)
    )
    same_arguments = not wanted or calls_in(answer) == calls_in(expected)
    return {"tool_accuracy": given == wanted, "call_accuracy": given == wanted and same_arguments}


def grade_exact_text(expected: str, answer: str) -> dict[str, float]:
    """Spacing between tokens and a last semicolon do not count, nor does the case of SQL outside its quotes."""
    is_sql = bool(re.match(SQL, expected))

    def tokens(text: str) -> list[str]:
        found = re.findall(r"""\"[^\"]*\"|'[^']*'|[\w./-]+|\S""", text.strip().removesuffix(";"))
        return [token.lower() if is_sql and token[0] not in "\"'" else token for token in found]

    return {"accuracy": tokens(answer) == tokens(expected), **grade_text(expected, answer)}


def grade_text(expected: str, answer: str) -> dict[str, float]:
    """chrF: the runs of up to six characters that both share, in any language."""
    from nltk.translate.chrf_score import sentence_chrf

    longest = max(1, min(6, len("".join(expected.split()))))
    return {"overlap": sentence_chrf(expected, answer, max_len=longest, beta=2)}


ACCURACY = averaged("accuracy", "Accuracy")
MACRO_F1 = Metric("macro_f1", "Macro F1", macro_f1, True)
VALID_JSON = averaged("valid_json", "Valid JSON")
FIELD_ACCURACY = averaged("field_accuracy", "Right fields")
UNCONSTRAINED_FIELDS = averaged("unconstrained_field_accuracy", "Right fields, unconstrained")
UNCONSTRAINED_JSON = averaged("unconstrained_valid_json", "Valid JSON, unconstrained")
MEAN_ERROR = averaged("mean_error", "Mean error", higher_is_better=False, style=",.4g")
TOOL_ACCURACY = averaged("tool_accuracy", "Right tools")
CALL_ACCURACY = averaged("call_accuracy", "Right tools and arguments")
OVERLAP = averaged("overlap", "Overlap (chrF)")

# The verdict goes by the first of each.
METRICS_BY_KIND: dict[AnswerKind, tuple[Metric, ...]] = {
    "labels": (ACCURACY, MACRO_F1),
    "json": (FIELD_ACCURACY, VALID_JSON, UNCONSTRAINED_FIELDS, UNCONSTRAINED_JSON),
    "numbers": (ACCURACY, MEAN_ERROR),
    "tool_calls": (CALL_ACCURACY, TOOL_ACCURACY),
    "short_text": (OVERLAP,),
    "long_text": (LOSS, OVERLAP),
    "plain_text": (LOSS,),
}
