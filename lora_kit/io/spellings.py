"""One label for spellings that differ only in case or spacing."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .answer_kinds import LABEL_CHARACTERS, find_answer_kind, last_answer, up_to_answer
from .label_names import fold_label
from .targets import SeveralLabels, TargetError, find_targets
from .types import Row


class Merged(NamedTuple):
    rows: list[Row]
    eval_rows: list[Row]
    remark: str = ""  # Which spellings were merged, if any.


def usual_spellings(trained: Sequence[str], measured: Sequence[str]) -> dict[str, str]:
    """Maps each other spelling of a label to the one that most training rows have."""
    usual: dict[str, str] = {}
    for label, _ in Counter(trained).most_common():
        usual.setdefault(fold_label(label), label)
    labels = dict.fromkeys([*trained, *measured])
    return {label: usual[key] for label in labels if usual.get(key := fold_label(label), label) != label}


def respelled(row: Row, answer: str) -> Row:
    """The row with another last answer. Any reasoning before it stays."""
    at = len(up_to_answer(row)["messages"]) - 1
    turns = list(row["messages"])
    start, _, end = turns[at]["content"].rpartition(last_answer(row))
    turns[at] = {**turns[at], "content": start + answer + end}
    return {**row, "messages": turns}


def describe_spellings(spellings: Mapping[str, str]) -> str:
    pairs = [f"{other!r:.60} as {usual!r:.60}" for other, usual in spellings.items()]
    more = f" and {len(pairs) - 5:,} more" if len(pairs) > 5 else ""
    return f"Labels that differ only in case or spacing are read as one: {', '.join(pairs[:5])}{more}."


def merge_answer_spellings(rows: list[Row], eval_rows: list[Row], kind: str = "auto") -> Merged:
    """For a model that writes its answers. They are changed only if they are labels."""
    if kind not in ("auto", "labels") or not all("messages" in row for row in [*rows, *eval_rows]):
        return Merged(rows, eval_rows)

    def short_answers(part: list[Row]) -> list[str]:
        return [answer for answer in map(last_answer, part) if 0 < len(answer) <= LABEL_CHARACTERS]

    def merge(row: Row) -> Row:
        usual = spellings.get(last_answer(row))
        return respelled(row, usual) if usual else row

    spellings = usual_spellings(short_answers(rows), short_answers(eval_rows))
    if not spellings:
        return Merged(rows, eval_rows)
    merged = list(map(merge, rows))
    if kind == "auto" and find_answer_kind(merged) != "labels":
        return Merged(rows, eval_rows)
    return Merged(merged, list(map(merge, eval_rows)), describe_spellings(spellings))


def merge_label_spellings(
    rows: list[Row], eval_rows: list[Row], problem_type: str = "auto", separator: str = "auto"
) -> Merged:
    """For a classifier, whose rows may have several labels each."""
    try:
        targets = find_targets(rows, problem_type, separator)
    except TargetError:  # It is reported where the targets are needed.
        return Merged(rows, eval_rows)

    def labels(part: list[Row]) -> list[str]:
        return [label for row in part for label in targets.labels_of(row) if label]

    def merge(row: Row) -> Row:
        own = targets.labels_of(row)
        usual = [spellings.get(label, label) for label in own]
        if usual == own:
            return row
        if last_answer(row).startswith("[") and own != [last_answer(row)]:
            return respelled(row, json.dumps(usual, ensure_ascii=False))
        return respelled(
            row, targets.separator.join(usual) if isinstance(targets, SeveralLabels) else usual[0]
        )

    spellings = usual_spellings(labels(rows), labels(eval_rows))
    if not spellings:
        return Merged(rows, eval_rows)
    return Merged(list(map(merge, rows)), list(map(merge, eval_rows)), describe_spellings(spellings))
