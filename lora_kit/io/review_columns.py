"""The columns that review.csv adds to a file's own."""

import re
from collections.abc import Sequence

REVIEW_ID = "review_id"
ADDED = ("suggested", "reason", REVIEW_ID)


def free_name(name: str, taken: Sequence[str]) -> str:
    """Where the file has such a column of its own, ours starts with model_."""
    return free_name(f"model_{name}", taken) if name in taken else name


def added_columns(columns: Sequence[str]) -> list[str]:
    """Of a sheet that came back, the names that those three have in it. Any that was deleted is empty."""
    return [
        max((each for each in columns if re.fullmatch(f"(model_)*{name}", each)), key=len, default="")
        for name in ADDED
    ]
