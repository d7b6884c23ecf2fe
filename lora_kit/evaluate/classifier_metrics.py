"""The metrics of a classifier with a head."""

import math
from statistics import StatisticsError, correlation, fmean

from ..io.targets import split_labels
from .grading import ACCURACY, MACRO_F1, MEAN_ERROR
from .metric import LOSS, Metric, Outcome, averaged


def f1_of_labels(outcome: Outcome, average: str) -> float | None:
    from sklearn.metrics import f1_score
    from sklearn.preprocessing import MultiLabelBinarizer

    expected, answers = ([split_labels(sample[at], ";") for sample in outcome.samples] for at in (1, 2))
    table = MultiLabelBinarizer().fit(expected + answers)
    if len(table.classes_) < 2:
        return None
    return float(f1_score(table.transform(expected), table.transform(answers), average=average))


def pearson(outcome: Outcome) -> float | None:
    """None where all answers are alike."""
    expected, answers = ([float(sample[at]) for sample in outcome.samples] for at in (1, 2))
    try:
        return correlation(expected, answers) if len({*answers}) > 1 else None
    except StatisticsError:
        return None


def mean_confidence(outcome: Outcome) -> float | None:
    known = [answer.confidence for answer in outcome.answers if answer.confidence is not None]
    return fmean(known) if known else None


MICRO_F1 = Metric("micro_f1", "Micro F1", lambda outcome: f1_of_labels(outcome, "micro"), True)
MACRO_F1_OF_SEVERAL = Metric("macro_f1", "Macro F1", lambda outcome: f1_of_labels(outcome, "macro"), True)
LABEL_OVERLAP = averaged("label_overlap", "Overlap of labels")
ALL_RIGHT = averaged("accuracy", "All labels right")
CORRELATION = Metric("correlation", "Correlation", pearson, True, ".2f")
CONFIDENCE = Metric("confidence", "Mean confidence", mean_confidence, True)

# The verdict goes by the first of each.
METRICS_BY_PROBLEM = {
    "single_label_classification": (ACCURACY, MACRO_F1, CONFIDENCE, LOSS),
    "multi_label_classification": (LABEL_OVERLAP, ALL_RIGHT, MICRO_F1, MACRO_F1_OF_SEVERAL, CONFIDENCE, LOSS),
    "regression": (MEAN_ERROR, CORRELATION, LOSS),
}


def accuracy_by_confidence(outcome: Outcome) -> list[dict[str, float]]:
    """How right the rest are, as the least sure rows are left to a person."""
    pairs = zip(outcome.answers, outcome.values.get("accuracy", ()), strict=False)
    ranked = sorted((answer.confidence or 0, right) for answer, right in pairs)
    starts = dict.fromkeys(
        math.floor(share * len(ranked)) for share in (0, 0.05, 0.1, 0.2, 0.3, 0.5) if ranked
    )
    return [
        {
            "left_to_a_person": start / len(ranked),
            "least_confidence": ranked[start][0],
            "accuracy": fmean(right for _, right in ranked[start:]),
        }
        for start in starts
    ]
