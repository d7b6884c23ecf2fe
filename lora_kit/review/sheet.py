"""Writing review.csv, and its workbook."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, cast

from ..export.answer_tables import keeping_earlier
from ..export.spreadsheets import DropDown, write_csv, write_workbook
from ..io.answer_kinds import last_answer, question_of
from ..io.new_rows import as_whole_text
from ..io.review_columns import ADDED, free_name
from ..io.types import Row, RowMapping
from ..kinds.dataset import Dataset
from ..kinds.holding_out import stable_key
from ..media.store import MEDIA_MARK, media_of
from ..tokens.classifying import texts_to_classify
from .row_ids import RowId, mark_of


class ToReview(NamedTuple):
    row: Row
    suggested: str
    reason: str
    held_out: bool = False  # For a row without a label: whether it is to be measured on.


class Sheet:
    """Rows under the names that their file has for its columns.

    Where the notebook read the file itself, they have all its columns. Rows that travelled have only those that
    were read.
    """

    def __init__(self, dataset: Dataset, mapping: RowMapping | None) -> None:
        self.arguments = mapping[1] if mapping else {}
        self.answer_column = str(self.arguments.get("response") or "answer")
        self.records = {stable_key(row): dataset.records.get(number, {}) for number, row in dataset.numbered}

    def has(self, row: Row) -> bool:
        return stable_key(row) in self.records

    def cells(self, row: Row) -> dict[str, str]:
        record = self.records[stable_key(row)]
        flags = cast(
            list[str], self.arguments.get("flags", [])
        )  # One column stands for them, and is read back.
        shown = (name for name in record if name not in flags and not name.startswith("\0"))
        own = {name: as_whole_text(record[name]) for name in shown}
        if not own:
            files = ", ".join(each["name"] for each in media_of(row["messages"]))
            own = ({"file_name": files} if files else {}) | self.prompt_cells(row)
        return own | {self.answer_column: last_answer(row)}

    def prompt_cells(self, row: Row) -> dict[str, str]:
        if "second" in self.arguments:
            names = (str(self.arguments[part]) for part in ("prompt", "second"))
            return dict(zip(names, texts_to_classify(row), strict=False))
        name = self.arguments.get("prompt") or self.arguments.get("instruction") or "prompt"
        return {str(name): text} if (text := question_of(row).replace(MEDIA_MARK, "").strip()) else {}

    def table(self, rows: Sequence[Row], added: dict[str, list[str]]) -> tuple[list[str], list[list[str]]]:
        cells = list(map(self.cells, rows))
        own = list(dict.fromkeys(name for each in cells for name in each))
        lines = [
            [*(each.get(name, "") for name in own), *more]
            for each, *more in zip(cells, *added.values(), strict=True)
        ]
        return [*own, *(free_name(name, own) for name in added)], lines

    def write_review(self, folder: Path, listed: Sequence[ToReview], labels: Sequence[str]) -> None:
        """With `labels`, a workbook offers them in a drop-down. An earlier sheet may have been filled in, and stays."""
        ids = [
            RowId(held_out, stable_key(row), *map(mark_of, (self.answer_column, last_answer(row), suggested)))
            for row, suggested, _, held_out in listed
        ]
        added = [each.suggested for each in listed], [each.reason for each in listed], list(map(str, ids))
        columns, lines = self.table([each.row for each in listed], dict(zip(ADDED, added, strict=True)))
        with keeping_earlier(path := folder / "review.csv"):
            write_csv(path, columns, lines)
        with keeping_earlier(path := folder / "review.xlsx"):
            if labels:
                write_workbook(path, columns, lines, DropDown(columns.index(self.answer_column), labels))
