"""Holding out whole documents or sections."""

import random

from ..io.types import Row

FEWEST_TO_HOLD_OUT = 5


def choose_sections(rows: list[Row], seed: int) -> set[int]:
    """The places of the passages to hold out: whole documents, else whole sections, else the end of the text."""
    if len(rows) < FEWEST_TO_HOLD_OUT:
        return set()
    wanted = max(1, min(len(rows) // 10, 200))
    for by_section in (False, True):
        groups: dict[tuple[str, str], list[int]] = {}
        for at, row in enumerate(rows):
            groups.setdefault((row["document"], row["section"] if by_section else ""), []).append(at)
        chosen: list[int] = []
        for group in random.Random(seed).sample(list(groups.values()), len(groups)):
            if len(chosen) < wanted and len(chosen) + len(group) <= 2 * wanted:
                chosen += group
        if 2 * len(chosen) >= wanted:
            return set(chosen)
    return set(range(len(rows) - wanted, len(rows)))


def hold_out_sections(rows: list[Row], seed: int) -> tuple[list[Row], list[Row]]:
    """About 10% is set aside. A passage's neighbours would give it away, so they go with it."""
    if not (chosen := choose_sections(rows, seed)):
        print(
            f"No passages are held out: that takes {FEWEST_TO_HOLD_OUT}. There will be no before and after."
        )
    training = [row for at, row in enumerate(rows) if at not in chosen]
    trained = {row["text"] for row in training}
    held_out = [rows[at] for at in sorted(chosen) if rows[at]["text"] not in trained]
    return random.Random(seed).sample(training, len(training)), held_out
