"""What a sheet that comes back says: the answers that a person changed, and the rows that are new."""

import calendar
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ..export.spreadsheets import from_text_cell
from ..io.cells import cell_text
from ..io.label_names import fold_label
from ..io.notes import Noted, count_of, list_numbers
from ..io.review_columns import added_columns
from ..io.table import ErrorCell, FileError, Table
from .row_ids import RowId, mark_of

OPTION = "more_source"
MONTHS = {name.lower(): str(number) for number, name in enumerate(calendar.month_abbr) if name}


class Edit(NamedTuple):
    key: str  # The row's stable_key.
    answer: str
    file: str
    where: str  # As in "line 3".
    row_id: RowId | None = None

    @property
    def place(self) -> str:
        return f"{self.where} of {self.file}"


def date_parts(text: str) -> set[int]:
    """The numbers of a date or a time, with a year by its last two digits. Empty for any other text."""
    plain = re.sub("|".join(MONTHS), lambda name: MONTHS[name[0]], text.strip().lower())
    is_date = re.fullmatch(r"\d{1,4}([-/.: ]\d{1,4}){1,5}( ?[ap]m)?", plain) and not re.fullmatch(
        r"\d+\.\d+", plain
    )
    return {int(number) % 100 for number in re.findall(r"\d+", plain)} if is_date else set()


def is_mangled(cell: str, original: str) -> bool:
    """Whether saving it could have made this of the original: letters as ?, or a date in another form."""
    pieces = re.split(r"[^\x00-\x7f]+", " ".join(original.split()))
    if len(pieces) > 1 and "?" in cell:
        without_lost = re.sub(r"[^\x00-\x7f]|\?", "", " ".join(cell.split()))
        return without_lost == "".join(pieces).replace("?", "")
    return bool(parts := date_parts(original)) and parts <= date_parts(cell)


def is_review(table: Table) -> bool:
    suggested, reason, row_id = added_columns(table.columns)
    return bool(row_id or (suggested and reason))


def split_review(table: Table) -> tuple[list[tuple[int, RowId]], Table]:
    """The places of the records that have a review_id, and the others without the columns of a review."""
    added = added_columns(table.columns)
    ids = [RowId.parse(cell_text(record.get(added[2]))) for record in table.records]
    others = table.subset([at for at, row_id in enumerate(ids) if not row_id])
    others.columns = [column for column in table.columns if column not in added]
    return [(at, row_id) for at, row_id in enumerate(ids) if row_id], others


def answer_column(table: Table, row_id: RowId) -> str:
    """Raises FileError."""
    if found := [column for column in table.columns if mark_of(column) == row_id.column]:
        return found[0]
    message = "Its column of answers was renamed or deleted. Give it the name that it had in review.csv."
    raise FileError("review_lacks_answers", message)


def read_edits(
    name: str,
    table: Table,
    ids: Sequence[tuple[int, RowId]],
    answers_of: Callable[[str], list[str]],
    labels: Sequence[str],
    noted: Noted,
) -> Iterator[Edit]:
    """`answers_of` gives those of the rows with a key. A changed suggestion counts too, if it is one of `labels`."""
    column, suggested = answer_column(table, ids[0][1]), added_columns(table.columns)[0]
    spellings, doubts = {fold_label(label): label for label in labels}, dict[tuple[str, str], list[int]]()
    for at, row_id in ids:
        record, number = table.records[at], table.numbers[at]
        answer, suggestion = (
            from_text_cell(cell_text(record.get(each))).strip() for each in (column, suggested)
        )
        answers, fault = [answer] if answer and mark_of(answer) != row_id.answer else [], None
        if suggestion and mark_of(suggestion) != row_id.suggested:
            if fold_label(suggestion) in spellings:
                answers.append(spellings[fold_label(suggestion)])
            elif not answers and "?" not in suggestion and not date_parts(suggestion):
                fault = "suggestion_edited", f"a change only in {suggested!r}. Write it in {column!r}"
        if not (earlier := answers_of(row_id.key)):
            fault = "rows_not_found", "a review_id that no row has. Give the notebook that wrote this sheet"
        elif not answer and row_id.answer != mark_of("") and not answers:
            fault = "answer_emptied", "an emptied answer. To drop a row, delete it in the data file"
        elif answers[:1] == [answer] and (
            isinstance(record.get(column), ErrorCell)
            or any(answer != old and is_mangled(answer, old) for old in earlier)
        ):
            fault = (
                "answer_mangled",
                "an answer that saving seems to have changed. Save it as .xlsx or CSV UTF-8",
            )
        if fault:
            doubts.setdefault(fault, []).append(number)
        else:
            yield from (Edit(row_id.key, each, name, f"{table.unit} {number}", row_id) for each in answers)
    for (code, fault_text), numbers in doubts.items():
        count, where = count_of(len(numbers), "row"), list_numbers(numbers, table.unit)
        is_other_sheet = code == "rows_not_found" and len(numbers) == len(ids)
        message = f"{name}: {count} not used, {where}, for {fault_text}."
        noted.note(code, message, OPTION, "error" if is_other_sheet else "warning")
