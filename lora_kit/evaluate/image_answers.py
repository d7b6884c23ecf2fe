"""Asking about images, and grading the answers as those to text are."""

from collections.abc import Callable, Sequence
from typing import cast

from transformers import PreTrainedModel

from ..io.answer_kinds import last_answer
from ..io.types import Row
from ..media.store import with_names
from ..tokens.encoders import Encoder
from ..train.vision import Tower
from .evaluators import EXAMPLES, TextEvaluator
from .json_responder import JsonResponder
from .metric import Answer, Outcome
from .responders import LabelResponder, Responder


class ImageResponder(Responder):
    """Writes answers to rows that hold images."""

    beams = 1  # `generate` does not repeat the tower's outputs for each beam.

    def __init__(self, encoder: Encoder, train_rows: list[Row], max_length: int, tower: Tower) -> None:
        super().__init__(encoder, train_rows, max_length, tower.generate)
        self.tower = tower

    def batch_inputs(self, model: PreTrainedModel, prompts: list[list[int]]) -> dict[str, object]:
        return self.tower.inputs(model, prompts)


class ImageLabelResponder(ImageResponder, LabelResponder):
    """Answers with one of the training rows' labels."""


class ImageJsonResponder(ImageResponder, JsonResponder):
    """Answers with JSON like the training rows'."""


class ImageEvaluator(ImageResponder, TextEvaluator):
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

    def probe_baseline(self, model: PreTrainedModel, rows: Sequence[Row]) -> dict[str, Outcome]:
        from .image_probe import answer_with_probe  # Only runs with labels install scikit-learn.

        answers = answer_with_probe(model, self.tower.store, self.train_rows, rows)
        return {"image_probe": self.outcome(rows, answers)} if answers else {}

    def lexical_baselines(self, rows: Sequence[Row]) -> dict[str, Outcome]:
        """They cannot see an image."""
        return {}


def image_evaluator(for_text: Callable[..., TextEvaluator]) -> type[ImageEvaluator]:
    """The class that grades answers about images as `for_text` does those about text."""
    return type("Evaluator", (ImageEvaluator, cast(type, for_text)), {})
