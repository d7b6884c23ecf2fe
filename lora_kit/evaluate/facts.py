"""Grading answers to questions about documents, and setting fine-tuning beside looking the passage up."""

from collections.abc import Sequence

from ..documents.pairs import key_words
from ..infer.predictor import Predictor
from ..io.types import Row
from .evaluators import TextEvaluator, question_of, with_hint
from .losses import LogProbs
from .metric import Answer, Outcome, averaged

FACT_RECALL = averaged("fact_recall", "Facts in the answer")
MIN_ANSWER_TOKENS = 64  # A model that is not trained answers at length, and must get to the point.


def recall_of_facts(question: str, expected: str, answer: str) -> float:
    """Of the key words that the expected answer adds to the question, the share that the answer has."""
    wanted = key_words(expected) - key_words(question) or key_words(expected)
    return len(wanted & key_words(answer)) / len(wanted) if wanted else float(answer == expected)


class QuestionEvaluator(TextEvaluator):
    """Grades an answer by the share of the expected answer's key words that it has."""

    def cap(self, predictor: Predictor, rows: Sequence[Row]) -> int:
        return max(super().cap(predictor, rows), MIN_ANSWER_TOKENS)

    def grade(self, expected: str, answer: str) -> dict[str, float]:
        return {}

    def outcome(self, rows: Sequence[Row], answers: Sequence[Answer]) -> Outcome:
        graded = super().outcome(rows, answers)
        return graded._replace(
            values={"fact_recall": [recall_of_facts(*sample) for sample in graded.samples]}
        )

    def baselines(self, predictor: Predictor, rows: Sequence[Row], log_probs: LogProbs) -> dict[str, Outcome]:
        """With its passage before each question. One that names none gets the passage that shares most words."""
        passages = {
            text: key_words(text)
            for text in dict.fromkeys(row.get("source_text", "") for row in self.train_rows)
            if text
        }
        if not passages:
            return {}
        hinted = []
        for row in rows:
            asked = key_words(question_of(row))
            passage = row.get("source_text") or max(passages, key=lambda text: len(passages[text] & asked))
            hinted.append(with_hint(row, f"{passage}\n\nAnswer briefly, from the text above. "))
        return {"with_passage": self.outcome(rows, self.answer(predictor, hinted))}
