"""The columns that review.csv adds to a file's own."""

import re
from collections.abc import Sequence

REVIEW_ID = "review_id"
ADDED = ("suggested", "reason", REVIEW_ID)
MODEL_LABEL, LABELLED_BY = "model_label", "labelled_by"  # Those of model_labels.csv.


def free_name(name: str, taken: Sequence[str]) -> str:
    """Where the file has such a column of its own, ours starts with model_."""
    return free_name(f"model_{name}", taken) if name in taken else name


def added_columns(columns: Sequence[str]) -> list[str]:
    """Of a sheet that came back, the names that those three have in it. Any that was deleted is empty."""
    return [
        max((each for each in columns if re.fullmatch(f"(model_)*{name}", each)), key=len, default="")
        for name in ADDED
    ]


def models_columns(columns: Sequence[str]) -> list[str]:
    """Those in which a run wrote its own answers. They are never a person's labels."""
    if {MODEL_LABEL, LABELLED_BY} <= {*columns}:
        return [MODEL_LABEL, LABELLED_BY]
    return added_columns(columns) if REVIEW_ID in columns else []
