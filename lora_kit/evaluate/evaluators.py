"""Measuring a model, and its baselines, on the held-out rows. There is a class for each kind of answer."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import compress, takewhile

import pandas
from transformers import PreTrainedModel

from ..io.answer_kinds import AnswerKind, last_answer, up_to_answer
from ..io.types import Row
from ..tokens.encoders import IGNORED, Tokens
from ..tokens.sequences import cut_sequence
from .answers import LONG_ANSWER_CAP
from .grading import FIELD, grade_call, grade_exact_text, grade_json, grade_label, grade_number, grade_text
from .json_responder import JsonResponder
from .metric import Answer, Outcome
from .passes import LogProbs, log_probs_of, measure_loss
from .predictions import label_table, most_confused
from .responders import LabelResponder, Responder, question_of
from .tfidf import TFIDF_CHARACTERS, TFIDF_ROWS, nearest_texts, tfidf_features

EXAMPLES = 3


def lexical_texts(rows: Sequence[Row]) -> list[str]:
    return [question_of(row)[:TFIDF_CHARACTERS] for row in rows]


def with_hint(row: Row, hint: str) -> Row:
    turns = list(row["messages"])
    first = [turn["role"] for turn in turns].index("user")
    turns[first] = turns[first] | {"content": hint + turns[first]["content"]}
    return row | {"messages": turns}


class TextEvaluator(Responder):
    """Measures a model and its baselines on the held-out rows, and grades short text by chrF."""

    retries = False  # Each expected answer has room from the start, and an untrained model would run on.

    def answer(self, model: PreTrainedModel, rows: Sequence[Row]) -> list[Answer]:
        self.cap = max(self.cap, self.cap_for(rows))
        return super().answer(model, rows)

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
        model: PreTrainedModel,
        rows: Sequence[Row],
        sequences: list[Tokens],
        log_probs: LogProbs = log_probs_of,
    ) -> Outcome:
        losses = measure_loss(model, sequences, log_probs)
        graded = self.outcome(rows, self.answer(model, rows))
        values = losses.values | graded.values | self.check_writing(model, rows, graded.answers)
        return graded._replace(loss=losses.loss, values=values)

    def check_writing(
        self, model: PreTrainedModel, rows: Sequence[Row], answers: Sequence[Answer]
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
        self, model: PreTrainedModel, rows: Sequence[Row], log_probs: LogProbs = log_probs_of
    ) -> Outcome:
        """With the hint before each prompt that has room for it."""
        hint, room, hinted = self.hint(), self.room(model), list(rows)
        for at, row in enumerate(rows):
            with suppress(ValueError):
                if len(self.split(with_hint(row, hint))[0]) <= room:
                    hinted[at] = with_hint(row, hint)
        return self.outcome(rows, self.answer(model, hinted))

    def baselines(
        self, model: PreTrainedModel, rows: Sequence[Row], log_probs: LogProbs
    ) -> dict[str, Outcome]:
        keys = [json.dumps(up_to_answer(row)["messages"][-1]) for row in self.train_rows]
        usual = self.expected(self.train_rows[keys.index(Counter(keys).most_common(1)[0][0])])
        return {
            "commonest": self.outcome(rows, [Answer(usual)] * len(rows)),
            **self.lexical_baselines(rows),
            **(self.probe_baseline(model, rows) if len(self.count_labels()) > 1 else {}),
            "prompted": self.measure_prompted(model, rows, log_probs),
        }

    def probe_baseline(self, model: PreTrainedModel, rows: Sequence[Row]) -> dict[str, Outcome]:
        """For labels: a small frozen encoder with a linear head."""
        from .text_probe import label_with_encoder  # Only runs with labels install scikit-learn.

        known, labels = lexical_texts(self.train_rows), list(map(last_answer, self.train_rows))
        answers = label_with_encoder(model, known, labels, lexical_texts(rows))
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

    def grade(self, expected: str, answer: str) -> dict[str, float]:
        return grade_exact_text(expected, answer)


class LongTextEvaluator(TextEvaluator):
    """The loss says most here, so only the opening of each answer is written."""

    def write(self, model: PreTrainedModel, prompts: list[list[int]]) -> list[Answer]:
        self.cap = min(self.cap, LONG_ANSWER_CAP)
        return super().write(model, prompts)

    def grade(self, expected: str, answer: str) -> dict[str, float]:
        openings = (self.text_of(self.tokens_of(text)[:LONG_ANSWER_CAP]) for text in (expected, answer))
        return grade_text(*openings)

    def lexical_baselines(self, rows: Sequence[Row]) -> dict[str, Outcome]:
        """They have no loss to compare."""
        return {}

    def tokens_of(self, text: str) -> list[int]:
        return self.encoder.tokenizer.encode(text, add_special_tokens=False)

    def check_writing(
        self, model: PreTrainedModel, rows: Sequence[Row], answers: Sequence[Answer]
    ) -> dict[str, list[float]]:
        """Whether an answer stops can be judged only where the expected one ends well within the cap."""
        short = [len(self.tokens_of(last_answer(row))) <= LONG_ANSWER_CAP // 2 for row in rows]
        return {"stops": [float(not answer.note) for answer in compress(answers, short)]}

    def measure_prompted(
        self, model: PreTrainedModel, rows: Sequence[Row], log_probs: LogProbs = log_probs_of
    ) -> Outcome:
        """The loss on the held-out sequences' own trained tokens, each after the hint where that fits."""
        hint, room, sequences = self.hint(), self.room(model) + self.cap, []
        for row in rows:
            with suppress(ValueError):
                for plain, hinted in zip(self.encoder(row), self.encoder(with_hint(row, hint)), strict=True):
                    added = len(hinted["labels"]) - len(plain["labels"])
                    trains_hint = hinted["labels"].count(IGNORED) != plain["labels"].count(IGNORED) + added
                    if trains_hint or min(len(plain["labels"]), self.max_length) + added > room:
                        hinted, added = plain, 0
                    sequences += cut_sequence(hinted, self.max_length + added)
        return measure_loss(model, sequences, log_probs)


class LabelEvaluator(LabelResponder, TextEvaluator):
    """Grades answers that are held to the training rows' labels, with TF-IDF as a baseline."""

    def grade(self, expected: str, answer: str) -> dict[str, float]:
        return grade_label(expected, answer)

    def check_writing(
        self, model: PreTrainedModel, rows: Sequence[Row], answers: Sequence[Answer]
    ) -> dict[str, list[float]]:
        """What the model writes when nothing holds it to the labels, as in an export."""
        free = TextEvaluator(self.encoder, self.train_rows, self.max_length, self.generate)
        return super().check_writing(model, rows, free.answer(model, rows))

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


class JsonEvaluator(JsonResponder, TextEvaluator):
    """Grades JSON answers field by field."""

    def grade(self, expected: str, answer: str) -> dict[str, float]:
        return grade_json(expected, answer)

    def check_writing(
        self, model: PreTrainedModel, rows: Sequence[Row], answers: Sequence[Answer]
    ) -> dict[str, list[float]]:
        """What the model writes when nothing holds it to the grammar, as in an export."""
        answers = [self.unconstrained(model, *each) for each in zip(rows, answers, strict=True)]
        grades = self.outcome(rows, answers).values
        unconstrained = {
            f"unconstrained_{name}": grades[name] for name in ("field_accuracy", "valid_json") if rows
        }
        return super().check_writing(model, rows, answers) | unconstrained

    def details(self, outcome: Outcome) -> list[pandas.DataFrame]:
        fields = {name: grades for name, grades in outcome.values.items() if name.startswith(FIELD)}
        worst = sorted(fields, key=lambda name: -fields[name].count(0))[:20]
        lines = [
            [name.removeprefix(FIELD), f"{outcome.mean(name):.0%}", str(len(fields[name]))] for name in worst
        ]
        return [pandas.DataFrame(lines, columns=["Field", "Accuracy", "Rows"])]


class NumberEvaluator(TextEvaluator):
    """Grades an answer by the value of its last number."""

    def grade(self, expected: str, answer: str) -> dict[str, float]:
        return grade_number(expected, answer)


class ToolEvaluator(TextEvaluator):
    """Grades a tool call by its name and its arguments."""

    def outcome(self, rows: Sequence[Row], answers: Sequence[Answer]) -> Outcome:
        turns = (turn for row in [*self.train_rows, *rows] for turn in row["messages"])
        self.names = {call["function"]["name"] for turn in turns for call in turn.get("tool_calls") or []}
        return super().outcome(rows, answers)

    def grade(self, expected: str, answer: str) -> dict[str, float]:
        return grade_call(expected, answer, self.names)

    def expected(self, row: Row) -> str:
        """As the template writes it. gpt-oss ends a call with a token of its own."""
        try:
            ids = list(takewhile(lambda token: token not in self.encoder.stop_ids, self.split(row)[1]))
        except ValueError:
            return json.dumps(up_to_answer(row)["messages"][-1])
        return self.text_of(ids).removesuffix("<|call|>")

    def text_of(self, ids: list[int]) -> str:
        """The heading of a channel names the tool, so it stays."""
        return self.encoder.tokenizer.decode(ids).rpartition("</think>")[2].strip()


EVALUATORS: dict[AnswerKind, Callable[..., TextEvaluator]] = {
    "labels": LabelEvaluator,
    "json": JsonEvaluator,
    "numbers": NumberEvaluator,
    "tool_calls": ToolEvaluator,
    "short_text": TextEvaluator,
    "long_text": LongTextEvaluator,
}
