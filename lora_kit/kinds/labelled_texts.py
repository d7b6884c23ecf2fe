"""A classifier's rows: a text or a pair of texts, with one label, several labels or a number."""

from collections.abc import Iterator
from contextlib import suppress

from ..io.answer_kinds import last_answer
from ..io.column_finder import ColumnFinder
from ..io.label_names import (
    MAX_UNKNOWN_LABELS,
    MIN_NEW_LABEL_ROWS,
    as_entry,
    describe_misspelt,
    is_unlabelled,
    nearest_label,
)
from ..io.notes import Note, list_numbers
from ..io.options import ReadOptions
from ..io.recognition import recognise_labelled
from ..io.spellings import Merged, merge_label_spellings
from ..io.table import Table
from ..io.targets import OneLabel, TargetError, find_targets
from ..io.types import Row, RowMapping
from ..tokens.classifying import texts_to_classify
from .checks import check_garbled, check_leftovers, check_repeats, check_weights
from .dataset import Dataset
from .kind import Kind


class LabelledTexts(Kind):
    def recognise(self, find: ColumnFinder, options: ReadOptions) -> RowMapping:
        return recognise_labelled(find, options)

    def read(self, dataset: Dataset, table: Table) -> None:
        """Where the labels are not named, it asks for them as soon as some rows have none."""
        super().read(dataset, table)
        if dataset.options.labels or dataset.options.evaluation:
            return
        blank = dataset.left_out.get("the label is empty")
        if (blank or dataset.rows) and all(map(is_unlabelled, dataset.rows)):
            dataset.notes = [note for note in dataset.notes if note.code != "no_usable_rows"]
            message = (
                "No row has a label. List the labels in classify.labels, and the model starts from their names. "
                "Or, if a column has them, set data.response_column."
            )
            dataset.note("labels_needed", message, "labels", "error")
        elif blank:
            message = "List the labels in classify.labels to have the rows without one used, and reviewed."
            labels = "\n".join(map(as_entry, sorted(set(map(last_answer, dataset.rows)))))
            with suppress(TargetError):
                if self.find_answers(dataset.rows, "auto") == OneLabel.problem_type:
                    dataset.note(
                        "unlabelled_rows", message, "labels", choices={"Use them": {"labels": labels}}
                    )

    def check(self, dataset: Dataset) -> Iterator[Note]:
        labelled = dataset.subset([at for at, row in enumerate(dataset.rows) if not is_unlabelled(row)])
        yield from check_repeats(labelled, one_answer=True)
        yield from check_misspelt(labelled)
        for check in (check_garbled, check_leftovers, check_weights):
            yield from check(dataset)

    def merge_labels(self, rows: list[Row], eval_rows: list[Row], answers: str, separator: str) -> Merged:
        return merge_label_spellings(rows, eval_rows, answers, separator)

    def find_answers(self, rows: list[Row], separator: str) -> str:
        return find_targets(rows, separator=separator).problem_type

    def headings(self, row: Row) -> list[str]:
        return [*["Text", "Second text"][: len(texts_to_classify(row))], "To learn"]


def check_misspelt(dataset: Dataset) -> Iterator[Note]:
    """A rare label that is nearly one of the named ones. Any other is taken as a further label."""
    names, numbers = dataset.options.labels, dict[str, list[int]]()
    for number, row in dataset.numbered if names else ():
        if (label := last_answer(row)) not in names:
            numbers.setdefault(label, []).append(number)
    for label, own in numbers.items() if len(numbers) <= MAX_UNKNOWN_LABELS else ():
        if len(own) < MIN_NEW_LABEL_ROWS and (meant := nearest_label(label, names)):
            message = describe_misspelt(label, list_numbers(own, dataset.unit), meant)
            yield Note("misspelt_label", message, "labels", "error")


LABELLED_TEXTS = LabelledTexts("labelled_texts", ("classes",))
