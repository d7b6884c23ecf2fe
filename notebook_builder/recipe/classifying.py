"""The options of a classifier with a head."""

from collections.abc import Mapping
from typing import Literal

from pydantic import field_validator

from lora_kit.io.label_names import as_entry

from .inputs import MEDIUM_MODEL
from .option import PLACE, Section, option


class ClassifyOptions(Section):
    group = "classify"
    methods = ("classify",)

    labels: str = option(
        "",
        "Labels",
        "One on each line, with an optional description, as in refund: wants money back. With these, rows need "
        "no label: the model starts from the names, and lists the rows that are most worth labelling.",
        multiline=True,
        applies=("classify.problem_type", ("auto", "single_label_classification")),
    )
    draft_labels: bool = option(
        False,
        "Draft labels with a chat model",
        "For labels that take reasoning. A larger model labels the unlabelled rows, and is freed before training.",
        applies=("classify.problem_type", ("auto", "single_label_classification")),
    )
    drafter: str = option(
        MEDIUM_MODEL,
        "Drafting model",
        "A small one drafts worse than the labels' names do alone.",
        expert=True,
        pattern=(PLACE, "a Hub id or a folder"),
        applies=("classify.draft_labels", (True,)),
    )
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

    @field_validator("labels", mode="before")
    @classmethod
    def _as_lines(cls, value: object) -> object:
        """A recipe may list the labels, or map each to its description."""
        if not isinstance(value, Mapping | list | tuple):
            return value
        lines = []
        for entry in [value] if isinstance(value, Mapping) else value:
            if not isinstance(entry, Mapping):
                lines.append(str(entry))
                continue
            for name, text in entry.items():
                lines.append(f"{as_entry(str(name))}: {' '.join(str(text or '').split())}".removesuffix(": "))
        return "\n".join(lines)
