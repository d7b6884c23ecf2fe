"""The options of a classifier with a head."""

from typing import Literal

from .option import Section, option


class ClassifyOptions(Section):
    group = "classify"
    methods = ("classify",)

    problem_type: Literal[
        "auto", "single_label_classification", "multi_label_classification", "regression"
    ] = option(
        "auto",
        "Problem type",
        "One label, several labels, or a number (regression). auto tells it from the rows.",
    )
    label_separator: str = option(
        "auto",
        "Label separator",
        "What stands between several labels in one cell. auto finds ; | # a comma or a line break.",
        expert=True,
        pattern=(r"[^\r\n]{1,10}", "auto, or a mark such as ;"),
        applies=("classify.problem_type", ("auto", "multi_label_classification")),
    )
    class_weights: bool = option(
        False,
        "Class weights",
        "Rare labels count for more in training. Their recall rises, at some cost to the common labels.",
        applies=(
            "classify.problem_type",
            ("auto", "single_label_classification", "multi_label_classification"),
        ),
    )
