"""Plain text: rows of a table, or the passages of documents."""

from collections.abc import Iterator, Mapping

from ..io.notes import Note
from ..io.types import Row
from .checks import check_garbled, check_leftovers, check_repeats
from .dataset import Dataset
from .holding_out import MIN_PASSAGES_TO_SPLIT, NO_COMPARISON, Parts, choose_sections, shuffled
from .kind import Kind


class Text(Kind):
    def check(self, dataset: Dataset) -> Iterator[Note]:
        for check in (check_repeats, check_garbled, check_leftovers):
            yield from check(dataset)

    def hold_out(self, rows: list[Row], seed: int, answers: str) -> Parts:
        """A passage's neighbours would give it away, so they go with it."""
        if "section" not in rows[0]:
            return super().hold_out(rows, seed, answers)
        if not (chosen := choose_sections(rows, seed)):
            print(f"No passages are held out: that takes {MIN_PASSAGES_TO_SPLIT}. {NO_COMPARISON}")
        training = [row for at, row in enumerate(rows) if at not in chosen]
        trained = {row["text"] for row in training}
        return shuffled(training, seed), [
            rows[at] for at in sorted(chosen) if rows[at]["text"] not in trained
        ]

    def as_record(self, row: Row) -> Mapping[str, object]:
        return {"text": row["text"]}


TEXT = Text("text", ("text",))
