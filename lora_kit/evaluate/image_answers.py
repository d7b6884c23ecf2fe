"""Grading answers about images as those to text are."""

from collections.abc import Callable, Sequence
from typing import cast

from ..infer.predictor import Predictor
from ..io.answer_kinds import last_answer
from ..io.types import Row
from ..media.store import with_names
from .evaluators import EXAMPLES, TextEvaluator
from .metric import Answer, Outcome


class ImageEvaluator(TextEvaluator):
    """Put it before the evaluator of a kind of answer, among the bases of a class."""

    def outcome(self, rows: Sequence[Row], answers: Sequence[Answer]) -> Outcome:
        graded = super().outcome(rows, answers)
        pairs = zip(rows, graded.samples, strict=True)
        return graded._replace(samples=[(with_names(asked, row), *rest) for row, (asked, *rest) in pairs])  # type: ignore[misc]

    def hint(self) -> str:
        if labels := self.count_labels():
            return f"Answer with exactly one of these labels: {', '.join(sorted(labels))}.\n"
        answers = sorted(set(map(last_answer, self.train_rows)), key=lambda answer: (len(answer), answer))
        examples = "\n".join(answers[len(answers) // 8 :: max(1, len(answers) // 8)][:EXAMPLES])
        return f"Answers about other images looked like these:\n{examples}\n\nAnswer in the same way.\n"

    def probe_baseline(self, predictor: Predictor, rows: Sequence[Row]) -> dict[str, Outcome]:
        from .image_probe import answer_with_probe  # Only runs with labels install scikit-learn.

        assert predictor.media
        answers = answer_with_probe(predictor.model, predictor.media, self.train_rows, rows)
        return {"image_probe": self.outcome(rows, answers)} if answers else {}

    def lexical_baselines(self, rows: Sequence[Row]) -> dict[str, Outcome]:
        """They cannot see an image."""
        return {}


def image_evaluator(for_text: Callable[..., TextEvaluator]) -> type[ImageEvaluator]:
    """The class that grades answers about images as `for_text` does those about text."""
    return type("Evaluator", (ImageEvaluator, cast(type, for_text)), {})
