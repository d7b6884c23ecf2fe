"""Which rows are reviewed, and how many unlabelled ones are used. The plan counts with these too."""

from collections.abc import Mapping

REVIEWED = (
    "labels",
    "json",
    "numbers",
    "short_text",
    "transcripts",
)  # Kinds of answer that can be plainly wrong.
MAX_POOL = 3000  # A random sample of the unlabelled rows is labelled, and chosen from.
MAX_DRAFTED, MAX_CHECKED = (
    1000,
    100,
)  # The second: rows with a person's label, on which drafts are tried first.
ENOUGH_ROWS = 10  # Once every label has so many of a person's, a model's add nothing.
ROWS_A_LABEL = 50


def labels_wanted(counts: Mapping[str, int]) -> dict[str, int]:
    """The most model-labelled rows that each label gets, beside the `counts` that a person gave it."""
    most = ROWS_A_LABEL if min(counts.values(), default=0) < ENOUGH_ROWS else 0
    return {label: max(0, most - count) for label, count in counts.items()}
