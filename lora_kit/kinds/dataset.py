"""What load_rows gives: a source's rows, and all that reading them had to say."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

from ..io.notes import Note, Noted, count_of, list_numbers
from ..io.options import ReadOptions
from ..io.paths import named_columns
from ..io.rows import messages_of, sample_rows
from ..io.table import Table, without_error_cells
from ..io.types import Record, Row, RowMapping, Shape

MAX_REASONS = 6

# Each shape in words.
HOLDS = {
    "messages": "prompts with one answer each",
    "text": "plain text",
    "preference": "pairs of a chosen and a rejected answer",
    "labels": "answers labelled good or bad",
    "prompts": "prompts to be rewarded",
    "classes": "texts with their labels",
    "image": "images with their answers",
    "audio": "audio clips with their transcripts",
    "passages": "documents",
    "queries": "queries with their passages",
}


class DocumentFacts(NamedTuple):
    name: str
    first: int  # The number of its first passage.
    passages: int
    remark: str


@dataclass(eq=False, repr=False)
class Dataset(Noted):
    """It is filled while it is read. After that it may be shared, so it is never changed."""

    name: str
    options: ReadOptions = field(default_factory=ReadOptions)
    rows: list[Row] = field(default_factory=list)
    shape: Shape | None = None
    mapping: RowMapping | None = None  # How its records became rows. None if that is not known.
    columns: tuple[str, ...] = ()
    dialects: tuple[str, ...] = ()  # Those that its records were rewritten from.
    numbers: list[int] = field(default_factory=list)  # Of each row, as the user's editor counts.
    unit: str = "row"  # What those numbers count.
    dropped: int = 0
    # By reason, the numbers of all rows that are dropped, and of the lines that hold no record.
    left_out: dict[str, list[int]] = field(default_factory=dict)
    media: Mapping[str, bytes] = field(default_factory=dict)  # The rows' images or audio, by key.
    passage_tokens: int = 0  # Where its rows are the passages of documents, about the most of one.
    documents: tuple[DocumentFacts, ...] = ()
    files_used: int = 0  # Of a zip or a folder, with those of its test rows.
    files_left_out: dict[str, list[str]] = field(default_factory=dict)  # By reason, all its other files.
    reads_as_text: bool = False  # Whether rows with images or audio would do without them.
    records: dict[int, Record] = field(default_factory=dict)  # By number, where options.keep_records.
    sides: dict[str, bool] = field(default_factory=dict)  # By stable_key: whether a row is to be held out.
    test: "Dataset | None" = None  # The rows of its test folder, which are not among `rows`.

    def __repr__(self) -> str:
        return f"<{self.name}: {count_of(len(self.rows), 'row')}, {count_of(len(self.notes), 'note')}>"

    @property
    def passages(self) -> list[Row]:
        """The rows, where they must be the passages of documents."""
        if not all("section" in row for row in self.rows):
            raise RuntimeError(f"{self.name} holds no documents to write questions about.")
        return self.rows

    @property
    def numbered(self) -> "zip[tuple[int, Row]]":
        return zip(self.numbers, self.rows, strict=True)

    @cached_property
    def unusual_rows(self) -> list[tuple[int, Row]]:
        """With their numbers, the rows that hold a mark or a field which some check looks for. Most hold none."""
        found = []
        for number, row in self.numbered:
            for turn in messages_of(row) or [{"content": row["text"]}]:
                text = turn["content"]
                if len(turn) > 2 or "<" in text or "{{" in text or "INST]" in text or text.startswith("#"):
                    found.append((number, row))
                    break
        return found

    @property
    def settled_options(self) -> ReadOptions:
        """With the columns named that were guessed from the values, so that other rows are read alike."""
        function, arguments = self.mapping or ("", {})
        answers = arguments.get("flags") or arguments.get("response")
        if not answers or function == "from_labels":
            return self.options
        texts = [str(arguments[part]) for part in ("prompt", "second") if part in arguments]
        return replace(
            self.options,
            prompt_column=",".join(texts)
            if texts and function != "from_turns"
            else self.options.prompt_column,
            response_column=",".join(answers) if isinstance(answers, list) else str(answers),
            prompt_template=str(arguments.get("template", "")),
        )

    def rows_with(self, numbers: Sequence[int], fault: str) -> str:
        return f"{count_of(len(numbers), 'row')} with {fault}: {list_numbers(numbers, self.unit)}."

    def subset(self, places: Sequence[int]) -> Self:
        rows, numbers = [self.rows[at] for at in places], [self.numbers[at] for at in places]
        return replace(self, rows=rows, numbers=numbers, notes=list(self.notes))

    def sampled(self, limit: int | None) -> Self:
        if limit is None or len(self.rows) <= limit:
            return self
        return self.subset(sample_rows(list(range(len(self.rows))), limit, self.options.seed))

    def describe_table(self, table: Table) -> None:
        self.columns, self.unit, self.dialects = tuple(table.columns), table.unit, table.dialects
        self.notes += table.notes

    def add_rows(self, table: Table, to_row: Callable[[Record], Row] | None) -> None:
        """Every line that gives no row is counted and named. Without `to_row`, only the unreadable ones are."""
        left_out = {reason: list(numbers) for reason, numbers in table.broken.items()}
        if self.mapping and to_row:
            used = named_columns(self.mapping[1]) if table.is_workbook else []
            for number, record in zip(table.numbers, table.records, strict=True):
                try:
                    self.rows.append(to_row(without_error_cells(record, used)))
                    self.numbers.append(number)
                except ValueError as reason:
                    left_out.setdefault(str(reason), []).append(number)
            if self.options.keep_records and self.shape not in ("image", "audio"):  # Those hold the files.
                self.records = dict(zip(table.numbers, table.records, strict=True))
        self.left_out = {reason: sorted(numbers) for reason, numbers in left_out.items()}
        self.dropped = sum(map(len, left_out.values()))
        self._note_left_out(nothing_left=not self.rows and bool(self.mapping or not table.records))
        for cause, numbers in table.skipped.items():
            count, where = count_of(len(numbers), self.unit), list_numbers(numbers, self.unit)
            self.note("lines_skipped", f"{count} skipped, where {cause}: {where}.")
        self.left_out |= table.skipped

    def _note_left_out(self, nothing_left: bool) -> None:
        reasons = sorted(self.left_out.items(), key=lambda item: -len(item[1]))
        if len(reasons) > MAX_REASONS:
            rest = sorted(number for _, found in reasons[MAX_REASONS:] for number in found)
            reasons[MAX_REASONS:] = [(f"of other faults, such as that {reasons[MAX_REASONS][0]}", rest)]
        for reason, found in reasons:
            count, why = (
                count_of(len(found), self.unit),
                f"because {reason}: {list_numbers(found, self.unit)}.",
            )
            if nothing_left:
                self.note("no_usable_rows", f"{count} cannot be used {why}", level="error")
            else:
                verb = "is" if len(found) == 1 else "are"
                self.note("rows_left_out", f"{count} {verb} left out {why}", level="warning")


def print_notes(name: str, notes: Sequence[Note]) -> None:
    """Prints the notes, and raises RuntimeError for the errors among them."""
    for note in notes:
        if note.level != "error":
            print(f"{'⚠️ ' if note.level == 'warning' else ''}{name}: {note.message}")
    if errors := [note.message for note in notes if note.level == "error"]:
        raise RuntimeError(f"{name}: {' '.join(errors)}") from None
