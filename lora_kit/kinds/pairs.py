"""Rows that open with a prompt: preference pairs, answers labelled good or bad, and prompts to be rewarded for."""

import json
from collections.abc import Iterator

from ..io.column_finder import ColumnFinder, list_columns
from ..io.notes import Note
from ..io.options import ReadOptions
from ..io.types import Row, RowMapping
from .checks import (
    check_decimal_commas,
    check_garbled,
    check_judgements,
    check_leftovers,
    check_repeats,
    check_turn_order,
)
from .dataset import Dataset
from .holding_out import Parts, hold_out_groups, shuffled
from .kind import Kind


class Pairs(Kind):
    def check(self, dataset: Dataset) -> Iterator[Note]:
        for check in (check_repeats, check_turn_order, check_garbled, check_judgements, check_leftovers):
            yield from check(dataset)

    def hold_out(self, rows: list[Row], seed: int, answers: str) -> Parts:
        """A prompt is expected to have several rows, so it is not held out any later for that."""
        rows = shuffled(rows, seed)
        return hold_out_groups(
            rows, [json.dumps(row["prompt"], sort_keys=True) for row in rows], small_first=False
        )

    def headings(self, row: Row) -> list[str]:
        if "label" in row:
            return ["Good" if row["label"] else "Bad"]
        if "chosen" not in row:
            return ["Prompt"]
        return ["Good", "Bad"] if "labels" in self.shapes else ["Chosen", "Rejected"]


class Prompts(Pairs):
    def recognise(self, find: ColumnFinder, options: ReadOptions) -> RowMapping:
        """Without the answers that the rewards need, the prompts can still be shown."""
        mapping = super().recognise(find, options)
        if options.needs_answer and "answer" not in mapping[1]:
            message = (
                f"The rewards need each prompt's right answer, and none of {list_columns(find.columns)} has a "
                "usual name for it. Set data.response_column, or choose other rewards."
            )
            find.note("rewards_lack_answers", message, "response_column", "error")
        return mapping

    def check(self, dataset: Dataset) -> Iterator[Note]:
        yield from check_repeats(dataset, one_answer=True)
        for check in (check_turn_order, check_garbled, check_leftovers, check_decimal_commas):
            yield from check(dataset)


PAIRS = Pairs("pairs", ("preference",), may_have_labels=False)
FEEDBACK = Pairs("feedback", ("labels", "preference"), may_have_labels=False)
PROMPTS = Prompts("prompts", ("prompts",), may_have_labels=False)
