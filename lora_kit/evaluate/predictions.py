"""Each held-out row with the model's answer."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas

from ..export.spreadsheets import write_csv
from .metric import Metric, Outcome


def list_predictions(outcome: Outcome) -> pandas.DataFrame:
    table = pandas.DataFrame(outcome.samples, columns=["prompt", "expected", "answer"], dtype=object)
    if any(answer.confidence is not None for answer in outcome.answers):
        table["confidence"] = [f"{answer.confidence or 0:.4f}" for answer in outcome.answers]
    return table


def write_predictions(folder: Path, outcome: Outcome) -> None:
    """Write the held-out rows with the model's answers to predictions.csv."""
    if outcome.answers:
        table = list_predictions(outcome).assign(note=[answer.note for answer in outcome.answers])
        write_csv(folder / "predictions.csv", list(table), table.to_numpy().tolist())


def chosen_predictions(outcome: Outcome, places: list[int], heading: str) -> pandas.DataFrame:
    table = list_predictions(outcome).iloc[places].map("{:.500}".format).rename(columns=str.title)
    return table.rename(columns={"Prompt": heading})


def worst_mistakes(metrics: Sequence[Metric], outcome: Outcome, count: int = 5) -> pandas.DataFrame:
    """Those with the lowest grade, and of those the ones that the model was surest of."""
    graded = (each.name for each in metrics if each.higher_is_better and each.name in outcome.values)
    grades = outcome.values.get(next(graded, ""), [])
    wrong = [at for at, grade in enumerate(grades) if grade < 0.999]
    wrong.sort(key=lambda at: (grades[at], -(outcome.answers[at].confidence or 0)))
    return chosen_predictions(outcome, wrong[:count], "Worst mistakes: prompt")


def label_table(outcome: Outcome, trained: Mapping[str, int], count: int = 20) -> pandas.DataFrame:
    """Each label's recall and precision. Of many labels, those with the most misses."""
    asked = Counter(expected for _, expected, _ in outcome.samples)
    given = Counter(answer for _, _, answer in outcome.samples)
    right = Counter(answer for _, expected, answer in outcome.samples if answer == expected)
    lines = [
        [
            label,
            f"{right[label]:,} of {asked[label]:,}",
            f"{right[label]:,} of {given[label]:,}",
            f"{trained.get(label, 0):,}",
        ]
        for label in sorted(asked, key=lambda label: (right[label] - asked[label], label))[:count]
    ]
    return pandas.DataFrame(
        lines, columns=["Label", "Found (recall)", "Right when given (precision)", "Training rows"]
    )


def most_confused(outcome: Outcome) -> pandas.DataFrame:
    """A table of the labels that are most often taken for each other."""
    confused = Counter((expected, answer) for _, expected, answer in outcome.samples if answer != expected)
    lines = [[*pair, str(count)] for pair, count in confused.most_common(5)]
    return pandas.DataFrame(lines, columns=["Most confused: expected", "Answered", "Rows"])


def largest_errors(outcome: Outcome, count: int = 5) -> pandas.DataFrame:
    """A table of the held-out rows whose numbers are furthest off."""
    errors = outcome.values.get("mean_error", [])
    worst = sorted(range(len(errors)), key=errors.__getitem__, reverse=True)[:count]
    return chosen_predictions(outcome, worst, "Largest errors: text")


def confidence_table(levels: Sequence[Mapping[str, float]]) -> pandas.DataFrame:
    """A table of the accuracy that is left when a person takes the least sure rows."""
    lines = [
        [f"{each['left_to_a_person']:.0%}", f"{each['least_confidence']:.3f}", f"{each['accuracy']:.1%}"]
        for each in levels
    ]
    return pandas.DataFrame(
        lines, columns=["Left to a person", "Those with a confidence under", "Accuracy on the rest"]
    )
