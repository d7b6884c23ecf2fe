"""What the verdict, the report and the card say of rows that no person labelled."""

from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath

from ..evaluate.verdict import Verdict
from ..io.label_names import FROM_NAME
from ..io.types import Row
from ..kinds.holding_out import MIN_VERDICT_ROWS


def labellers(rows: Sequence[Row]) -> Counter[str]:
    """By model, the rows that it labelled."""
    return Counter(
        PurePath(row["labelled_by"]).name for row in rows if row.get("labelled_by", FROM_NAME) != FROM_NAME
    )


def describe_labellers(rows: Sequence[Row]) -> str:
    if not (counts := labellers(rows)):
        return ""
    return (
        f"Of its {len(rows):,} training rows, {counts.total():,} are model-labelled, by `{', '.join(counts)}`, and "
        "may be wrong. Only a person's labels are measured on."
    )


def advise_labelling(verdict: Verdict, measured: int) -> Verdict:
    """Every third row of review.csv is drawn at random, and is held out once it has a label."""
    if measured >= MIN_VERDICT_ROWS:
        return verdict.advised("label_rows", "To do better, label the rows of review.csv, and bring it back.")
    if not measured:
        verdict = verdict._replace(
            result="Nothing is measured yet, since no held-out row has a person's label."
        )
    rows = 3 * (MIN_VERDICT_ROWS - measured)
    advice = f"For a verdict, label the first {rows} rows of review.csv, and bring it back."
    return verdict.advised("label_rows", advice)
