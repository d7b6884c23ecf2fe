"""A classifier's rows: a text or a pair of texts, with one label, several labels or a number."""

from collections.abc import Iterator

from ..io.column_finder import ColumnFinder
from ..io.notes import Note
from ..io.options import ReadOptions
from ..io.recognition import recognise_labelled
from ..io.spellings import Merged, merge_label_spellings
from ..io.targets import find_targets
from ..io.types import Row, RowMapping
from ..tokens.classifying import texts_to_classify
from .checks import check_garbled, check_leftovers, check_repeats, check_weights
from .dataset import Dataset
from .kind import Kind


class LabelledTexts(Kind):
    def recognise(self, find: ColumnFinder, options: ReadOptions) -> RowMapping:
        return recognise_labelled(find, options)

    def check(self, dataset: Dataset) -> Iterator[Note]:
        yield from check_repeats(dataset, one_answer=True)
        for check in (check_garbled, check_leftovers, check_weights):
            yield from check(dataset)

    def merge_labels(self, rows: list[Row], eval_rows: list[Row], answers: str, separator: str) -> Merged:
        return merge_label_spellings(rows, eval_rows, answers, separator)

    def find_answers(self, rows: list[Row], separator: str) -> str:
        return find_targets(rows, separator=separator).problem_type

    def headings(self, row: Row) -> list[str]:
        return [*["Text", "Second text"][: len(texts_to_classify(row))], "To learn"]


LABELLED_TEXTS = LabelledTexts("labelled_texts", ("classes",))
