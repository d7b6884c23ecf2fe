"""Documents to answer questions about: their passages, or the questions that were written about them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from ..documents.folders import Document
from ..documents.pairs import PAIR_COLUMNS, with_sources
from ..io.notes import Level, Note, count_of
from ..io.table import Progress, Table
from ..io.types import Record, Row, RowMapping
from .dataset import Dataset, DocumentFacts
from .holding_out import NO_COMPARISON, Parts, choose_wordings, shuffled
from .kind import Kind
from .text import TEXT

MAX_REMARKS = 5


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


DOCUMENTS = Documents("documents", ("passages", "messages"), may_have_labels=False)


def expect_passages(dataset: Dataset) -> None:
    dataset.shape = "passages" if dataset.options.kind == DOCUMENTS.name else "text"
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
    dataset.documents = tuple(files)
    dataset.numbers = list(range(1, len(dataset.rows) + 1))
    expect_passages(dataset)
    notes = list(_remarks(remarked, dataset.name))
    if not dataset.rows:
        dataset.shape = dataset.mapping = None
        notes = [note._replace(level="error") for note in notes]
    dataset.notes += notes


def _remarks(documents: list[Document], source_name: str) -> Iterator[Note]:
    def level(document: Document) -> Level:
        return "notice" if document.passages else "warning"

    others = [repr(each.name[-80:]) for each in documents if each.code == "not_a_document"]
    remarked = sorted(
        (each for each in documents if each.code != "not_a_document"), key=lambda each: bool(each.passages)
    )
    for each in remarked[:MAX_REMARKS]:
        which = (
            ""
            if each.name == source_name
            else f"{each.name!r:.200}{'' if each.passages else ' is skipped'}. "
        )
        yield Note(each.code, which + each.remark, level=level(each))
    if rest := remarked[MAX_REMARKS:]:
        names = ", ".join(repr(each.name[-80:]) for each in rest[:20])
        message = f"{count_of(len(rest), 'more file')} could not be read whole, or as UTF-8: {names}."
        yield Note("more_document_remarks", message, level=level(rest[0]))
    if others:
        amount, examples = count_of(len(others), "file"), ", ".join(others[:3])
        yield Note(
            "not_a_document",
            f"Skipped {amount} not in Markdown, text, HTML, Word or PDF, such as {examples}.",
        )
