"""The review_id of a row in review.csv. It finds the row again, and tells which cells a person has changed."""

import hashlib
import re
from typing import NamedTuple, Self

from ..export.spreadsheets import from_text_cell
from ..io.answer_kinds import NUMBER


def plain_cell(text: str) -> str:
    """Equal for a cell and what a spreadsheet saves of it: 007 and 7, true and TRUE, '=1 and =1."""
    text = " ".join(from_text_cell(text).split())
    if re.fullmatch(NUMBER, text) and "," not in text:
        return repr(float(text))
    return text.lower() if text.lower() in ("true", "false") else text


def mark_of(text: str) -> str:
    return hashlib.sha256(plain_cell(text).encode(errors="replace")).hexdigest()[:5]


class RowId(NamedTuple):
    held_out: bool  # Whether it was drawn at random, to be measured on once it has a label.
    key: str  # The row's stable_key.
    column: str  # The marks of the name of the answers' column, and of the two cells as they were written.
    answer: str
    suggested: str

    def __str__(self) -> str:
        """It starts with a letter, so that no spreadsheet takes it for a number."""
        return f"{'h' if self.held_out else 't'}{self.key}-{self.column}{self.answer}{self.suggested}"

    @classmethod
    def parse(cls, cell: str) -> Self | None:
        found = re.fullmatch(r"([ht])(\w{12})-(\w{5})(\w{5})(\w{5})", cell.strip().lower())
        return cls(found[1] == "h", *found.groups()[1:]) if found else None
