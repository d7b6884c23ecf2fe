"""The released `helpers.rows`."""

from ..helpers.reading.rows import (
    add_system_prompt,
    count_held_out,
    first_prompt,
    hold_out,
    require_fields,
    sample_rows,
    system_message,
    unpair,
    usual_system_prompt,
)
from ..helpers.reading.types import Message, Row

__all__ = [
    "add_system_prompt",
    "ask_like",
    "count_held_out",
    "first_prompt",
    "hold_out",
    "keep_good_rows",
    "sample_rows",
    "unpair",
    "usual_system_prompt",
]


def keep_good_rows(
    rows: list[Row], left_out: dict[str, list[int]], needs: str = "messages text"
) -> list[Row]:
    for reason, positions in left_out.items():
        print(f"Left out {len(positions):,} rows: {reason}.")
    return require_fields(rows, needs)


def ask_like(row: Row, prompt: str) -> list[Message]:
    return [*system_message(row), {"role": "user", "content": prompt}]
