"""The notebook's own reading of a private file of rows to answer."""

from collections.abc import Mapping
from pathlib import Path

from .files import read_records
from .new_rows import NumberedRow, RowReader, rows_to_answer
from .table import Table
from .types import NewRow


def find_or_upload(place: str, on_colab: bool) -> Path:
    """The file at `place`. If there is none, Colab asks for it."""
    path = Path(place).expanduser()
    if path.exists():
        return path
    if on_colab:
        from google.colab import files

        if Path(path.name).exists():  # It was uploaded earlier.
            return Path(path.name)
        print(f"There is no file at {place}. Choose it.")
        if uploaded := files.upload():
            return Path(next(iter(uploaded)))
    raise RuntimeError(f"There is no file at {place}. Put it there, or change its path in the settings.")


def read_new_rows(
    path: Path,
    trained: RowReader | None,
    options: Mapping[str, str],
    sheet: str = "",
    encoding: str = "auto",
    delimiter: str = "auto",
    header_row: int | None = None,
) -> list[NewRow]:
    """The rows to answer in a file, with their prompts made as those of training were."""
    try:
        table = read_records(path, sheet=sheet, encoding=encoding, delimiter=delimiter, header_row=header_row)
        return report_new_rows(table, rows_to_answer(table, trained, options))
    except ValueError as error:
        raise RuntimeError(f"{path}: {error}") from None


def report_new_rows(table: Table, rows: list[NumberedRow]) -> list[NewRow]:
    for note in table.warnings + table.notes:
        print(note)
    skipped = [(number, row["note"]) for number, row in rows if row["note"]]
    if len(skipped) == len(rows):
        raise ValueError(" ".join(["None of its rows can be answered.", *(note for _, note in skipped[:1])]))
    print(f"{len(rows):,} rows to answer.")
    if skipped:
        number, note = skipped[0]
        print(f"⚠️ {len(skipped):,} will get a note and no answer, such as {table.unit} {number}. {note}")
    return [row for _, row in rows]
