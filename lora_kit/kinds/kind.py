"""What a kind of data is. Its methods are those of chats, and the other kinds say where they differ."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

from ..io.answer_kinds import find_answer_kind
from ..io.column_finder import ColumnFinder, ShapeError, fold_name
from ..io.message_rows import join_message_rows
from ..io.notes import Note
from ..io.options import ReadOptions
from ..io.overlap import MIN_PROMPTS
from ..io.recognition import recognise_shape
from ..io.rewriting import rewrite_table
from ..io.shapes import SHAPES, row_function
from ..io.spellings import Merged, merge_answer_spellings
from ..io.table import Table
from ..io.types import Record, Row, RowMapping, Shape
from .checks import check_garbled, check_leftovers, check_repeats, check_turn_order, check_weights
from .dataset import Dataset
from .holding_out import Parts, hold_out_groups, shuffled


@dataclass(frozen=True)
class Kind:
    """A kind of data. It recognises, reads, checks, splits and previews its rows."""

    name: str
    shapes: tuple[Shape, ...]  # Those that it can train on.
    may_have_labels: bool = True  # Without, merge_labels and find_answers do not apply.

    @property
    def takes_documents(self) -> bool:
        return bool({"text", "passages"} & {*self.shapes})

    def recognise(self, find: ColumnFinder, options: ReadOptions) -> RowMapping:
        """Which columns play which part. Raises ShapeError."""
        return recognise_shape(find, options, self.shapes)

    def reader(self, mapping: RowMapping) -> Callable[[Record], Row]:
        return row_function(mapping)

    def read(self, dataset: Dataset, table: Table) -> None:
        """Fills `dataset` with the table's rows. They may turn out to be of another kind."""
        table = rewrite_table(join_message_rows(table, dataset.options), dataset.options)
        dataset.describe_table(table)
        find = ColumnFinder(table.columns, table.sample())
        try:
            if table.records or not table.broken:
                dataset.mapping = self.recognise(find, _without_absent_columns(dataset.options, find))
                dataset.shape = SHAPES.get(dataset.mapping[0], "messages")
                dataset.notes += find.notes
        except ShapeError as error:
            dataset.notes.append(error.note)
        dataset.add_rows(table, self.reader(dataset.mapping) if dataset.mapping else None)

    def check(self, dataset: Dataset) -> Iterator[Note]:
        """The faults of the rows themselves."""
        yield from check_repeats(dataset, one_answer=True)
        for check in (check_turn_order, check_garbled, check_leftovers, check_weights):
            yield from check(dataset)

    def merge_labels(self, rows: list[Row], eval_rows: list[Row], answers: str, separator: str) -> Merged:
        """Labels that differ only in case or spacing become one. `answers` is as in find_answers, or auto."""
        return merge_answer_spellings(rows, eval_rows, answers)

    def find_answers(self, rows: list[Row], separator: str) -> str:
        """What sort of answer the rows teach."""
        return find_answer_kind(rows)

    def hold_out(self, rows: list[Row], seed: int, answers: str) -> Parts:
        """Rows that share a prompt stay on one side."""
        rows = shuffled(rows, seed)
        keys = [fold_prompt(row["messages"][:-1] if "messages" in row else row) for row in rows]
        if len(set(keys)) < MIN_PROMPTS:  # A few prompts, such as "Write a poem", each with many answers.
            keys = list(map(json.dumps, rows))
        by_label = answers in ("labels", "single_label_classification")
        return hold_out_groups(rows, keys, by_label=by_label, by_head="classes" in self.shapes)

    def headings(self, row: Row) -> list[str]:
        """A name for each part of the row's preview, where they need one."""
        return []

    def as_record(self, row: Row) -> Mapping[str, object]:
        """The row as TRL and the datasets library spell it."""
        return row


def fold_prompt(prompt: object) -> str:
    return "".join(json.dumps(prompt, ensure_ascii=False).casefold().split())


def _without_absent_columns(options: ReadOptions, find: ColumnFinder) -> ReadOptions:
    """Where evaluation data lacks a column that was named for the training data, it goes by the usual names."""
    present = set(map(fold_name, find.columns))
    for option in options.inherited:
        named = getattr(options, option)
        several = map(fold_name, named.split(","))  # As a classifier's may be.
        if fold_name(named) not in present and not present.issuperset(several):
            message = f"It has no column {named!r:.60}, so a usual name is taken. See data.{option}."
            find.note("inherited_column_absent", message, option)
            options = replace(options, **{option: ""})  # type: ignore[arg-type]
    return options


CHATS = Kind("chats", ("messages",))
CHATS_OR_TEXT = Kind("auto", ("messages", "text"))
