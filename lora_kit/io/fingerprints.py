"""A short name for a set of rows, by which one project is told from another."""

import hashlib
import json
from collections.abc import Iterable

from .types import Row


def fingerprint_rows(rows: Iterable[Row]) -> str:
    """Their order does not count."""
    texts = sorted(json.dumps(row, sort_keys=True, default=str) for row in rows)
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:12]
