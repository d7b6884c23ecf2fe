"""What a classifier learns from the rows: one label, several labels or a number."""

import json
import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean, pstdev

from .answer_kinds import NUMBER, are_class_numbers, last_answer
from .cells import cell_text, parse_nested
from .label_names import is_unlabelled, without_zero_decimals
from .types import Row

SEPARATORS = (";", "|", ",", "\n")
MAX_LABELS = 2000
OTHER = r"others?|oos|ood|none( of the(se| above))?|unknown|out of (scope|domain)|misc(ellaneous)?|fallback"


class TargetError(ValueError):
    """The labels cannot be learned. `answers` holds some that show why."""

    def __init__(self, code: str, message: str, answers: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.code, self.answers = code, answers


def is_list(answer: str) -> bool:
    return answer.startswith("[") and answer.endswith("]")


def split_labels(answer: str, separator: str) -> list[str]:
    """From a list, in JSON or as Python prints it, or else from a cell with separators."""
    parts = answer.split(separator) if separator else [answer]
    if is_list(answer):
        try:
            listed = parse_nested(answer, "the labels")
            parts = list(map(cell_text, listed)) if isinstance(listed, list) else parts
        except ValueError:  # Such as [billing, refund].
            parts = answer[1:-1].split(separator or ",")
    return sorted({part.strip() for part in parts} - {""})


def join_labels(labels: Sequence[str]) -> str:
    """As split_labels reads them with a semicolon."""
    plain = not any(re.search(r"[;\[]", label) for label in labels)
    return "; ".join(labels) if plain else json.dumps(labels, ensure_ascii=False)


def read_quantity(answer: str, decimal_comma: bool = False) -> float | None:
    text = re.sub(r"[$€£¥%\s]", "", answer).replace("\N{MINUS SIGN}", "-")
    text = text.translate(str.maketrans(",.", ".,")) if decimal_comma else text
    number = float(text.replace(",", "")) if re.fullmatch(NUMBER, text) else math.nan
    return number if math.isfinite(number) else None


def has_decimal_commas(answers: Sequence[str]) -> bool:
    unread_with_commas = sum(read_quantity(answer, decimal_comma=True) is None for answer in answers)
    unread_with_points = sum(read_quantity(answer) is None for answer in answers)
    return unread_with_commas < unread_with_points


def find_separator(answers: Sequence[str]) -> str:
    """The mark between a cell's labels. A comma inside one label's name parts words that never recur."""
    cells = {answer for answer in answers if not is_list(answer)}
    for mark in (*SEPARATORS, "#"):  # doccano joins labels with #.
        joined = [labels for cell in cells if len(labels := split_labels(cell, mark)) > 1]
        parts = Counter(part for cell in cells for part in split_labels(cell, mark))
        recurring = sum(all(parts[part] > 1 for part in labels) for labels in joined)
        if joined and 2 * recurring >= len(joined) and len(parts) <= len(answers) / 2:
            return mark
    return ""


def find_inseparable(cells: Sequence[str]) -> set[tuple[str, str]]:
    """Pieces that only ever stand side by side, with a comma between them. They are one label's name."""
    pieces = [[piece.strip() for piece in cell.split(",")] for cell in {*cells} if not is_list(cell)]
    counts = Counter(piece for own in pieces for piece in own)
    pairs = Counter(pair for own in pieces for pair in pairwise(own))
    return {(a, b) for (a, b), count in pairs.items() if a and b and counts[a] == counts[b] == count > 1}


def are_quantities(answers: Sequence[str]) -> bool:
    """And not the numbers of classes. Raises TargetError where they are neither, or could be either."""
    comma = has_decimal_commas(answers)
    numbers = Counter(
        without_zero_decimals(answer) for answer in answers if read_quantity(answer, comma) is not None
    )
    if numbers.total() < len(answers) / 2 or len(numbers) < 3:
        return False
    if comma and all(re.fullmatch(r"\d+(,\d+)?", answer) for answer in numbers):
        advice = "Set the problem type to regression or to multi_label_classification."
        message = f"Its commas could be decimal commas, or part several labels. {advice}"
        raise TargetError("ambiguous_commas", message, [answer for answer in numbers if "," in answer])
    values = [read_quantity(answer, comma) or 0 for answer in numbers]
    if any(value % 1 for value in values):
        return True
    if len(values) == numbers.total() == max(values) - min(values) + 1 > 12:
        advice = "Name the column of labels, or set the problem type to regression."
        raise TargetError(
            "labels_are_row_numbers",
            f"Every value is different, and they count up as row numbers do. {advice}",
            answers,
        )
    return len(numbers) > numbers.total() / 2 or (len(numbers) > 12 and not are_class_numbers(numbers))


def find_problem_type(rows: Sequence[Row]) -> str:
    answers = [last_answer(row) for row in rows]
    if are_quantities(answers):
        return "regression"
    lists = [answer for answer in answers if is_list(answer)]
    # A few cells in brackets may be labels such as [other], but not those that quote their items.
    listed = {each for each in lists if len(lists) >= len(answers) / 2 or each[1] in "\"'"}
    several = any(len(split_labels(answer, "")) != 1 for answer in listed) or bool(find_separator(answers))
    return "multi_label_classification" if several else "single_label_classification"


class OneLabel:
    """The labels of rows that have one each."""

    problem_type = "single_label_classification"

    def __init__(self, rows: Sequence[Row]) -> None:
        self.counts = Counter(label for row in rows for label in self.labels_of(row))
        self.labels, self.rows = sorted(self.counts), len(rows)
        self.ids = {label: at for at, label in enumerate(self.labels)}
        if len(self.labels) < 2:
            message = (
                f"It has only the label {''.join(self.labels)!r:.60}, and a classifier needs two or more."
            )
            raise TargetError("one_label", message, [last_answer(row) for row in rows[:1]])
        named = {self.expected(row) for row in rows if "labelled_by" in row}
        once = [label for label, count in self.counts.items() if count == 1 and label not in named]
        if len(once) > max(3, 0.7 * self.counts.total()):
            message = (
                f"It has {len(self.labels):,} different values in {len(rows):,} rows, so they are not labels. "
                "Name the column of labels, or use the method sft to have a model write such answers. "
                "If the rows have no labels yet, list those in classify.labels."
            )
            raise TargetError("too_many_labels", message, self._answers_with(once, rows))
        if len(self.labels) > MAX_LABELS:
            rarest = [label for label, _ in self.counts.most_common()[MAX_LABELS:]]
            message = (
                f"It has {len(self.labels):,} labels, and the limit is {MAX_LABELS:,}. Merge the rarest."
            )
            raise TargetError("too_many_labels", message, self._answers_with(rarest, rows))

    def _answers_with(self, labels: Sequence[str], rows: Sequence[Row]) -> list[str]:
        wanted = set(labels)
        return [last_answer(row) for row in rows if wanted.intersection(self.labels_of(row))]

    @property
    def other(self) -> int | None:
        """The number of the label for texts that fit no other. Of two labels, neither is that."""
        named = [label for label in self.labels if re.fullmatch(OTHER, re.sub("[-_]", " ", label.lower()))]
        return self.ids[max(named, key=self.counts.__getitem__)] if named and len(self.labels) > 2 else None

    def labels_of(self, row: Row) -> list[str]:
        return [self.expected(row)]

    def expected(self, row: Row) -> str:
        """A list of one label, as one-hot columns give, is that label."""
        answer = last_answer(row)
        listed = split_labels(answer, "") if re.match(r"""\[["'\d]""", answer) else []
        return listed[0] if len(listed) == 1 else answer

    def value_of(self, row: Row) -> int | list[float] | None:
        """What the loss takes. None for a row that cannot be learned."""
        return self.ids.get(self.expected(row))


class SeveralLabels(OneLabel):
    """The labels of rows that may have several each."""

    problem_type = "multi_label_classification"

    def __init__(self, rows: Sequence[Row], separator: str = "auto") -> None:
        cells = [last_answer(row) for row in rows]
        # Beside lists, a cell that is none holds one label.
        bare = [] if any(cell.startswith('["') for cell in cells) else cells
        marks = (mark for mark in SEPARATORS if any(mark in cell and cell[0] != "[" for cell in bare))
        self.separator = find_separator(cells) or next(marks, "") if separator == "auto" else separator
        self.inseparable = find_inseparable(cells) if self.separator == "," else set()
        super().__init__(rows)

    def labels_of(self, row: Row) -> list[str]:
        answer = last_answer(row)
        if not self.inseparable or is_list(answer):
            return split_labels(answer, self.separator)
        pieces = answer.split(",")
        marks = ["," if (a.strip(), b.strip()) in self.inseparable else "\0" for a, b in pairwise(pieces)]
        return split_labels("".join(map(str.__add__, pieces, [*marks, ""])), "\0")

    def expected(self, row: Row) -> str:
        return join_labels(self.labels_of(row))

    def value_of(self, row: Row) -> list[float]:
        present = self.labels_of(row)
        return [float(label in present) for label in self.labels]


class Quantity:
    """It is learned in standard deviations from the mean, so that any unit trains alike."""

    problem_type = "regression"

    def __init__(self, rows: Sequence[Row]) -> None:
        self.labels, self.counts, self.rows = ["value"], Counter[str](), len(rows)
        self.decimal_comma = has_decimal_commas(list(map(last_answer, rows)))
        numbers = [number for number in map(self.number_of, rows) if number is not None]
        if 2 * len(numbers) < len(rows):
            texts = [last_answer(row) for row in rows if self.number_of(row) is None]
            raise TargetError(
                "not_numbers", "Most of its values are text, and regression needs numbers.", texts
            )
        if len({*numbers}) < 2:
            raise TargetError(
                "one_number", "It has only one number, so there is nothing to learn.", [last_answer(rows[0])]
            )
        self.mean, self.spread = fmean(numbers), pstdev(numbers)

    def labels_of(self, row: Row) -> list[str]:
        return []

    def number_of(self, row: Row) -> float | None:
        return read_quantity(last_answer(row), self.decimal_comma)

    def expected(self, row: Row) -> str:
        return f"{self.number_of(row):.10g}"

    def value_of(self, row: Row) -> list[float] | None:
        return None if (number := self.number_of(row)) is None else [number]


Targets = OneLabel | Quantity


def find_targets(rows: Sequence[Row], problem_type: str = "auto", separator: str = "auto") -> Targets:
    """Raises TargetError."""
    rows = [row for row in rows if not is_unlabelled(row)]
    if problem_type == "auto":
        problem_type = find_problem_type(rows) if separator == "auto" else SeveralLabels.problem_type
    if problem_type == SeveralLabels.problem_type:
        return SeveralLabels(rows, separator)
    return Quantity(rows) if problem_type == Quantity.problem_type else OneLabel(rows)
