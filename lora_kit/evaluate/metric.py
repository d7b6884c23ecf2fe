"""The Metric type, and the metrics that several tasks share. The table, the report and the card list any."""

from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple


class Answer(NamedTuple):
    """A model's answer. A label also has a confidence."""

    text: str
    note: str = ""  # Why there is none, or that it was cut off.
    confidence: float | None = None


class Outcome(NamedTuple):
    """All that was measured of one model or baseline on the held-out rows."""

    loss: float | None
    samples: list[tuple[str, str, str]]  # A held-out prompt, the expected answer and the model's.
    values: dict[str, list[float]]  # By name, a number for each answer or pair.
    answers: Sequence[Answer] = ()  # Those of the samples, where every row was asked.
    baselines: Mapping[str, "Outcome"] = {}  # Of the model before training: those measured with it.

    def mean(self, name: str) -> float | None:
        return fmean(self.values[name]) if self.values.get(name) else None


class Metric(NamedTuple):
    """A score that `compute` makes of an Outcome. `name` is its key in the report, and `style` its format."""

    name: str
    label: str
    compute: Callable[[Outcome], float | None]
    higher_is_better: bool
    style: str = ".0%"


def averaged(name: str, label: str, higher_is_better: bool = True, style: str = ".0%") -> Metric:
    """A Metric that is the mean of the rows' values of that name."""
    return Metric(name, label, lambda outcome: outcome.mean(name), higher_is_better, style)


LOSS = Metric("loss", "Held-out loss", lambda outcome: outcome.loss, False, ".3f")
EXACT_MATCH = Metric("exact_match", "Exact matches", lambda outcome: outcome.mean("matches"), True)
STOP_RATE = Metric("stop_rate", "Answers that stop in time", lambda outcome: outcome.mean("stops"), True)

# What a run is set against: each one's heading in the table, and its name in the verdict.
BASELINE_NAMES = {
    "before": ("Before", "the model before training"),
    "commonest": ("Most frequent answer", "always giving the most frequent answer"),
    "chance": ("Chance", "guessing"),
    "median": ("Median", "always giving the median"),
    "nearest": ("Nearest training row", "copying the answer of the most similar training row"),
    "probe": ("Linear probe", "a linear model on the untouched model's features"),
    "cosine": ("Cosine", "the similarity of the two texts' embeddings from an untouched encoder"),
    "image_probe": ("Frozen image encoder", "a linear head on a small, frozen image encoder"),
    "text_probe": ("Small encoder", "a small text encoder with a linear head, which needs no GPU"),
    "tfidf": ("TF-IDF", "TF-IDF with a linear model, which needs no GPU"),
    "bm25": ("BM25", "BM25, a keyword search that needs no model"),
    "checked": ("Before, checked", "the model before training with its answers checked"),
    "from_memory": ("Before, from memory", "the model before training with no passage"),
    "prompted": ("Before, few-shot", "the model before training with the task in its prompt"),
    "with_passage": ("Before, with the passage", "the model before training with the passage in its prompt"),
}
