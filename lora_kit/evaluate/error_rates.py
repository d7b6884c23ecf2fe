"""The share of words, or of characters, that a transcript gets wrong."""

from collections.abc import Sequence
from statistics import fmean

import jiwer
import pandas

from ..io.types import Row
from ..media.store import with_names
from ..tokens.transcripts import TranscriptEncoder
from .evaluators import TextEvaluator
from .metric import Answer, Metric, Outcome, averaged
from .normalising import normalise_transcript
from .predictions import chosen_predictions

WORD_ERROR_RATE = averaged("wer", "Word error rate", higher_is_better=False, style=".1%")
CHARACTER_ERROR_RATE = averaged("cer", "Character error rate", higher_is_better=False, style=".1%")


def error_rates(expected: Sequence[str], heard: Sequence[str]) -> list[float]:
    """Each clip's wrong, missing and added words, over a clip's usual number. Their mean is the rate of all."""
    usual = fmean(len(text.split()) for text in expected) or 1
    counts = (jiwer.process_words(*pair) for pair in zip(expected, heard, strict=True))
    return [(count.substitutions + count.deletions + count.insertions) / usual for count in counts]


class TranscriptEvaluator(TextEvaluator):
    """Grades transcripts by their word and character error rates."""

    encoder: TranscriptEncoder

    def outcome(self, rows: Sequence[Row], answers: Sequence[Answer]) -> Outcome:
        samples = [
            (with_names(row["messages"][0]["content"], row)[1:-1], self.expected(row), answer.text)
            for row, answer in zip(rows, answers, strict=True)
        ]
        if not samples:
            return Outcome(None, [], {})
        language = self.encoder.language or "en"
        sides = [[normalise_transcript(sample[side], language) for sample in samples] for side in (1, 2)]
        spelt = [[" ".join(text.replace(" ", "")) for text in texts] for texts in sides]
        return Outcome(None, samples, {"wer": error_rates(*sides), "cer": error_rates(*spelt)}, answers)


def worst_transcripts(metric: Metric, outcome: Outcome, count: int = 5) -> pandas.DataFrame:
    """A table of the held-out clips with the most errors."""
    errors = outcome.values.get(metric.name, [])
    worst = sorted(filter(errors.__getitem__, range(len(errors))), key=errors.__getitem__, reverse=True)
    return chosen_predictions(outcome, worst[:count], "Most errors: clip")
