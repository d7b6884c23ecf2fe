"""Measuring a model, and its baselines, on the held-out rows. There is a class for each kind of answer."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import compress, takewhile

import pandas

from ..infer.predictor import Predictor
from ..infer.responders import cap_for, share_context, split_row, text_of
from ..infer.text import TextPredictor
from ..io.answer_kinds import AnswerKind, last_answer, question_of, up_to_answer
from ..io.types import Row
from ..tokens.encoders import IGNORED, Encoder, Tokens
from ..tokens.sequences import cut_sequence
from .early_stopping import measure_unless_lost
from .grading import (
    ACCURACY,
    CALL_ACCURACY,
    FIELD,
    FIELD_ACCURACY,
    grade_call,
    grade_exact_text,
    grade_json,
    grade_label,
    grade_number,
    grade_text,
)
from .losses import LogProbs, log_probs_of, measure_loss
from .metric import Answer, Metric, Outcome
from .predictions import label_table, most_confused
from .tfidf import TFIDF_CHARACTERS, TFIDF_ROWS, nearest_texts, tfidf_features

EXAMPLES = 3
LONG_ANSWER_CAP = 192


def lexical_texts(rows: Sequence[Row]) -> list[str]:
    return [question_of(row)[:TFIDF_CHARACTERS] for row in rows]


def with_hint(row: Row, hint: str) -> Row:
    turns = list(row["messages"])
    first = [turn["role"] for turn in turns].index("user")
    turns[first] = turns[first] | {"content": hint + turns[first]["content"]}
    return row | {"messages": turns}


class TextEvaluator:
    """Measures a predictor and its baselines on the held-out rows, and grades short text by chrF."""

    stops_early_by: Metric | None = None  # The verdict's, where an untrained model's answers are long.

    def __init__(self, encoder: Encoder, train_rows: list[Row], max_length: int) -> None:
        self.encoder, self.train_rows, self.max_length = encoder, train_rows, max_length

    def cap(self, predictor: Predictor, rows: Sequence[Row]) -> int:
        """Each expected answer has room from the start, and no more is given: an untrained model would run on."""
        return max(predictor.config.max_new_tokens, cap_for(self.encoder, rows, self.max_length))

    def answer(self, predictor: Predictor, rows: Sequence[Row]) -> list[Answer]:
        return predictor.predict(rows, self.cap(predictor, rows))

    def unconstrained(
        self, predictor: Predictor, rows: Sequence[Row], answers: Sequence[Answer]
    ) -> Sequence[Answer]:
        """What the model writes when nothing holds it to labels or a grammar, as in an export."""
        assert isinstance(predictor, TextPredictor)
        return predictor.responder.unconstrained(predictor.model, rows, answers, self.cap(predictor, rows))

    def grade(self, expected: str, answer: str) -> dict[str, float]:
        return grade_text(expected, answer)

    def expected(self, row: Row) -> str:
        return last_answer(row)

    def outcome(self, rows: Sequence[Row], answers: Sequence[Answer]) -> Outcome:
        samples, values = [], defaultdict[str, list[float]](list)
        for row, answer in zip(rows, answers, strict=True):
            samples.append((question_of(row), expected := self.expected(row), answer.text))
            for name, grade in self.grade(expected, answer.text).items():
                values[name].append(float(grade))
        return Outcome(None, samples, dict(values), answers)

    def measure(
        self,
        predictor: Predictor,
        rows: Sequence[Row],
        sequences: list[Tokens],
        log_probs: LogProbs = log_probs_of,
        is_baseline: bool = False,
    ) -> Outcome:
        def measure_answers(places: Sequence[int]) -> Outcome:
            asked = [rows[at] for at in places]
            graded = self.outcome(asked, self.answer(predictor, asked))
            return graded._replace(
                values=graded.values | self.check_writing(predictor, asked, graded.answers)
            )

        losses = measure_loss(predictor.model, sequences, log_probs)
        if is_baseline:
            graded = self.unless_lost(predictor, rows, measure_answers)
        else:
            graded = measure_answers(range(len(rows)))
        return graded._replace(loss=losses.loss, values=losses.values | graded.values)

    def unless_lost(
        self, predictor: Predictor, rows: Sequence[Row], measure: Callable[[Sequence[int]], Outcome]
    ) -> Outcome:
        """`measure` of the places of all the rows, or of a few if a baseline that needs no model beats those."""
        if not (metric := self.stops_early_by):
            return measure(range(len(rows)))
        predictor.config.max_new_tokens = self.cap(predictor, rows)  # Both parts get the same room.
        device = predictor.model.device.type
        return measure_unless_lost(
            measure, len(rows), metric, lambda: self.simple_baselines(rows).values(), device
        )

    def check_writing(
        self, predictor: Predictor, rows: Sequence[Row], answers: Sequence[Answer]
    ) -> dict[str, list[float]]:
        both = zip(rows, answers, strict=True)
        matches = [float(answer.text == self.expected(row)) for row, answer in both]
        return {"matches": matches, "stops": [float(not answer.note) for answer in answers]}

    def hint(self) -> str:
        """What tells a model the task without training: a few of the shorter training rows."""
        shorter = sorted(self.train_rows, key=lambda row: len(question_of(row) + last_answer(row)))
        chosen = shorter[len(shorter) // 8 :: max(1, len(shorter) // 8)][:EXAMPLES]
        examples = [f"Input: {question_of(row)}\nAnswer: {self.expected(row)}\n\n" for row in chosen]
        return f"Answer the last input in the way of these examples.\n\n{''.join(examples)}Input: "

    def measure_prompted(
        self, predictor: Predictor, rows: Sequence[Row], log_probs: LogProbs = log_probs_of
    ) -> Outcome:
        """With the hint before each prompt that has room for it."""
        room, _ = share_context(predictor.model, self.max_length, self.cap(predictor, rows))
        hint, hinted = self.hint(), list(rows)
        for at, row in enumerate(rows):
            with suppress(ValueError):
                if len(split_row(self.encoder, with_hint(row, hint))[0]) <= room:
                    hinted[at] = with_hint(row, hint)

        def measure_answers(places: Sequence[int]) -> Outcome:
            answers = self.answer(predictor, [hinted[at] for at in places])
            return self.outcome([rows[at] for at in places], answers)

        return self.unless_lost(predictor, rows, measure_answers)

    def simple_baselines(self, rows: Sequence[Row]) -> dict[str, Outcome]:
        keys = [json.dumps(up_to_answer(row)["messages"][-1]) for row in self.train_rows]
        usual = self.expected(self.train_rows[keys.index(Counter(keys).most_common(1)[0][0])])
        return {"commonest": self.outcome(rows, [Answer(usual)] * len(rows)), **self.lexical_baselines(rows)}

    def baselines(self, predictor: Predictor, rows: Sequence[Row], log_probs: LogProbs) -> dict[str, Outcome]:
        return {
            **self.simple_baselines(rows),
            **(self.probe_baseline(predictor, rows) if len(self.count_labels()) > 1 else {}),
            "prompted": self.measure_prompted(predictor, rows, log_probs),
        }

    def probe_baseline(self, predictor: Predictor, rows: Sequence[Row]) -> dict[str, Outcome]:
        """For labels: a small frozen encoder with a linear head."""
        from .text_probe import label_with_encoder  # Only runs with labels install scikit-learn.

        known, labels = lexical_texts(self.train_rows), list(map(last_answer, self.train_rows))
        answers = label_with_encoder(predictor.model, known, labels, lexical_texts(rows))
        return {"text_probe": self.outcome(rows, list(map(Answer, answers)))} if answers else {}

    def lexical_baselines(self, rows: Sequence[Row]) -> dict[str, Outcome]:
        """Those that go by the prompt's words, and need no language model."""
        known = self.train_rows[:: len(self.train_rows) // TFIDF_ROWS + 1]
        nearest = nearest_texts(lexical_texts(known), lexical_texts(rows))
        return {"nearest": self.outcome(rows, [Answer(self.expected(known[at])) for at in nearest])}

    def details(self, outcome: Outcome) -> list[pandas.DataFrame]:
        """Where the mistakes gather."""
        return []

    def count_labels(self) -> Counter[str]:
        return Counter()


class ExactTextEvaluator(TextEvaluator):
    """Grades code, queries and commands by normalised exact match."""

    stops_early_by = ACCURACY

    def grade(self, expected: str, answer: str) -> dict[str, float]:
        return grade_exact_text(expected, answer)


class LongTextEvaluator(TextEvaluator):
    """The loss says most here, so only the opening of each answer is written."""

    def cap(self, predictor: Predictor, rows: Sequence[Row]) -> int:
        return min(super().cap(predictor, rows), LONG_ANSWER_CAP)

    def grade(self, expected: str, answer: str) -> dict[str, float]:
        openings = (
            text_of(self.encoder, self.tokens_of(text)[:LONG_ANSWER_CAP]) for text in (expected, answer)
        )
        return grade_text(*openings)

    def lexical_baselines(self, rows: Sequence[Row]) -> dict[str, Outcome]:
        """They have no loss to compare."""
        return {}

    def tokens_of(self, text: str) -> list[int]:
        return self.encoder.tokenizer.encode(text, add_special_tokens=False)

    def check_writing(
        self, predictor: Predictor, rows: Sequence[Row], answers: Sequence[Answer]
    ) -> dict[str, list[float]]:
        """Whether an answer stops can be judged only where the expected one ends well within the cap."""
        short = [len(self.tokens_of(last_answer(row))) <= LONG_ANSWER_CAP // 2 for row in rows]
        return {"stops": [float(not answer.note) for answer in compress(answers, short)]}

    def measure_prompted(
        self, predictor: Predictor, rows: Sequence[Row], log_probs: LogProbs = log_probs_of
    ) -> Outcome:
        """The loss on the held-out sequences' own trained tokens, each after the hint where that fits."""
        room = sum(share_context(predictor.model, self.max_length, predictor.config.max_new_tokens))
        hint, sequences = self.hint(), []
        for row in rows:
            with suppress(ValueError):
                for plain, hinted in zip(self.encoder(row), self.encoder(with_hint(row, hint)), strict=True):
                    added = len(hinted["labels"]) - len(plain["labels"])
                    trains_hint = hinted["labels"].count(IGNORED) != plain["labels"].count(IGNORED) + added
                    if trains_hint or min(len(plain["labels"]), self.max_length) + added > room:
                        hinted, added = plain, 0
                    sequences += cut_sequence(hinted, self.max_length + added)
        return measure_loss(predictor.model, sequences, log_probs)


class LabelEvaluator(TextEvaluator):
    """Grades answers that are held to the training rows' labels, with TF-IDF as a baseline."""

    def grade(self, expected: str, answer: str) -> dict[str, float]:
        return grade_label(expected, answer)

    def check_writing(
        self, predictor: Predictor, rows: Sequence[Row], answers: Sequence[Answer]
    ) -> dict[str, list[float]]:
        return super().check_writing(predictor, rows, self.unconstrained(predictor, rows, answers))

    def count_labels(self) -> Counter[str]:
        return Counter(map(last_answer, self.train_rows))

    def hint(self) -> str:
        labels = ", ".join(sorted(self.count_labels()))
        return f"Label the text. Answer with exactly one of these labels: {labels}.\n\nText: "

    def lexical_baselines(self, rows: Sequence[Row]) -> dict[str, Outcome]:
        from sklearn.pipeline import make_pipeline
        from sklearn.svm import LinearSVC

        known = self.train_rows[:: len(self.train_rows) // TFIDF_ROWS + 1]
        if len(set(labels := list(map(last_answer, known)))) < 2:
            return {}
        classifier = make_pipeline(tfidf_features(), LinearSVC(random_state=0)).fit(
            lexical_texts(known), labels
        )
        return {
            "tfidf": self.outcome(
                rows, [Answer(str(label)) for label in classifier.predict(lexical_texts(rows))]
            )
        }

    def details(self, outcome: Outcome) -> list[pandas.DataFrame]:
        return [label_table(outcome, self.count_labels()), most_confused(outcome)]


class JsonEvaluator(TextEvaluator):
    """Grades JSON answers field by field."""

    stops_early_by = FIELD_ACCURACY

    def grade(self, expected: str, answer: str) -> dict[str, float]:
        return grade_json(expected, answer)

    def check_writing(
        self, predictor: Predictor, rows: Sequence[Row], answers: Sequence[Answer]
    ) -> dict[str, list[float]]:
        answers = self.unconstrained(predictor, rows, answers)
        grades = self.outcome(rows, answers).values
        unconstrained = {
            f"unconstrained_{name}": grades[name] for name in ("field_accuracy", "valid_json") if rows
        }
        return super().check_writing(predictor, rows, answers) | unconstrained

    def details(self, outcome: Outcome) -> list[pandas.DataFrame]:
        fields = {name: grades for name, grades in outcome.values.items() if name.startswith(FIELD)}
        worst = sorted(fields, key=lambda name: -fields[name].count(0))[:20]
        lines = [
            [name.removeprefix(FIELD), f"{outcome.mean(name):.0%}", str(len(fields[name]))] for name in worst
        ]
        return [pandas.DataFrame(lines, columns=["Field", "Accuracy", "Rows"])]


class NumberEvaluator(TextEvaluator):
    """Grades an answer by the value of its last number."""

    stops_early_by = ACCURACY

    def grade(self, expected: str, answer: str) -> dict[str, float]:
        return grade_number(expected, answer)


class ToolEvaluator(TextEvaluator):
    """Grades a tool call by its name and its arguments."""

    stops_early_by = CALL_ACCURACY

    def outcome(self, rows: Sequence[Row], answers: Sequence[Answer]) -> Outcome:
        turns = (turn for row in [*self.train_rows, *rows] for turn in row["messages"])
        self.names = {call["function"]["name"] for turn in turns for call in turn.get("tool_calls") or []}
        return super().outcome(rows, answers)

    def grade(self, expected: str, answer: str) -> dict[str, float]:
        return grade_call(expected, answer, self.names)

    def expected(self, row: Row) -> str:
        """As the template writes it. gpt-oss ends a call with a token of its own."""
        try:
            ids = list(
                takewhile(lambda token: token not in self.encoder.stop_ids, split_row(self.encoder, row)[1])
            )
        except ValueError:
            return json.dumps(up_to_answer(row)["messages"][-1])
        return text_of(self.encoder, ids, calls_tools=True).removesuffix("<|call|>")


EVALUATORS: dict[AnswerKind, Callable[..., TextEvaluator]] = {
    "labels": LabelEvaluator,
    "json": JsonEvaluator,
    "numbers": NumberEvaluator,
    "tool_calls": ToolEvaluator,
    "short_text": TextEvaluator,
    "long_text": LongTextEvaluator,
}
