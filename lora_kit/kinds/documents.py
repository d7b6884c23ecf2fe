"""Documents to answer questions about: their passages, or the questions that were written about them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from ..documents.folders import Document
from ..documents.pairs import PAIR_COLUMNS, with_sources
from ..io.notes import Level, Note, count_of, some_names
from ..io.table import Progress, Table
from ..io.types import Record, Row, RowMapping
from .dataset import Dataset, DocumentFacts
from .holding_out import MAX_HELD_OUT, NO_COMPARISON, Parts, choose_wordings, shuffled
from .kind import Kind
from .queries import QUERIES
from .text import TEXT

MAX_REMARKS = 8
NO_LOSS = ("not_a_document", "source_of_a_page")  # Skipping such a file needs no warning.


class Documents(Kind):
    def read(self, dataset: Dataset, table: Table) -> None:
        """Questions and answers that are written already. The columns that name their passages are no prompt."""
        super().read(
            dataset, replace(table, columns=[name for name in table.columns if name not in PAIR_COLUMNS])
        )

    def reader(self, mapping: RowMapping) -> Callable[[Record], Row]:
        to_row = super().reader(mapping)
        return lambda record: with_sources(row, record) if "messages" in (row := to_row(record)) else row

    def check(self, dataset: Dataset) -> Iterator[Note]:
        return TEXT.check(dataset) if dataset.passage_tokens else super().check(dataset)

    def hold_out(self, rows: list[Row], seed: int, answers: str) -> Parts:
        """No model can know a fact that it never saw. So only one wording of a question is set aside."""
        rows = shuffled(rows, seed)
        if not (chosen := choose_wordings(rows)):
            print(f"No fact has several questions, so none are held out. {NO_COMPARISON}")
        return [row for at, row in enumerate(rows) if at not in chosen], [rows[at] for at in sorted(chosen)]

    def as_record(self, row: Row) -> Mapping[str, object]:
        return TEXT.as_record(row) if "text" in row else row


class LookedUp(Documents):
    def hold_out(self, rows: list[Row], seed: int, answers: str) -> Parts:
        """A quarter, by whole passages: the model is to read a fact, and not to remember it."""
        rows, held_out = shuffled(rows, seed), set[str | None]()
        sizes = Counter(row.get("source_text") for row in rows)
        for passage in list(sizes)[1:]:
            if sum(sizes[each] for each in held_out) < min(len(rows) // 4, MAX_HELD_OUT):
                held_out.add(passage)
        if not held_out:
            print(f"All questions are about one passage, so none are held out. {NO_COMPARISON}")
        training = [row for row in rows if row.get("source_text") not in held_out]
        return training, [row for row in rows if row.get("source_text") in held_out]


DOCUMENTS = Documents("documents", ("passages", "messages"), may_have_labels=False)
LOOKUP = LookedUp("lookup", DOCUMENTS.shapes, may_have_labels=False)


def expect_passages(dataset: Dataset) -> None:
    dataset.shape = (
        "passages" if dataset.options.kind in (DOCUMENTS.name, LOOKUP.name, QUERIES.name) else "text"
    )
    dataset.mapping = "from_text", {"column": "text"}
    dataset.unit, dataset.passage_tokens = "passage", dataset.options.passage_tokens


def add_documents(dataset: Dataset, documents: Iterable[Document], progress: Progress | None = None) -> None:
    """A row for each passage, and an account of each file."""
    files, remarked = [], []
    for document in documents:
        files.append(
            DocumentFacts(document.name, len(dataset.rows) + 1, len(document.passages), document.remark)
        )
        dataset.rows += document.passages
        remarked += [document] if document.remark else []
        if progress:
            progress(len(dataset.rows))
    dataset.documents, dataset.files_used = tuple(files), sum(bool(each.passages) for each in files)
    for each in (each for each in files if not each.passages):
        dataset.files_left_out.setdefault(each.remark, []).append(each.name)
    dataset.numbers = list(range(1, len(dataset.rows) + 1))
    expect_passages(dataset)
    notes = list(_remarks(remarked, dataset.name))
    if not dataset.rows:
        dataset.shape = dataset.mapping = None
        notes = [note._replace(level="error") for note in notes]
    dataset.notes += notes


def _remarks(documents: list[Document], source_name: str) -> Iterator[Note]:
    """One note for each remark, with the files that it is about. Skipped documents come first."""
    groups: dict[tuple[bool, str, str], list[str]] = {}
    for each in documents:
        groups.setdefault((bool(each.passages) or each.code in NO_LOSS, each.code, each.remark), []).append(
            each.name
        )
    ordered = sorted(groups.items(), key=lambda group: group[0][0])
    for (is_minor, code, remark), names in ordered[:MAX_REMARKS]:
        skipped = "" if is_minor and code not in NO_LOSS else "Skipped "
        which = "" if names == [source_name] else f"{skipped}{some_names(names)}. "
        yield Note(code, which + remark, level="notice" if is_minor else "warning")
    if rest := [name for _, names in ordered[MAX_REMARKS:] for name in names]:
        message = f"{count_of(len(rest), 'more file')} could not be read whole, or as UTF-8: {some_names(rest, 20)}."
        level: Level = "notice" if ordered[MAX_REMARKS][0][0] else "warning"
        yield Note("more_document_remarks", message, level=level)
