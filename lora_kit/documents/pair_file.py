"""Keeping questions.csv, and reading it, also after it was edited or brought back."""

import hashlib
from pathlib import Path

from ..io.files import read_records
from ..io.rows import convert_each
from ..io.shapes import from_columns
from ..io.table import Table
from ..io.types import Row
from .pairs import with_sources


def switch_questions(folder: Path, key: str) -> Path:
    """questions.csv is for the passages and settings of `key`. That for others waits beside it, with its edits."""
    path, note = folder / "questions.csv", folder / ".questions"
    folder.mkdir(parents=True, exist_ok=True)
    earlier_key = note.read_text(encoding="ascii") if note.exists() else ""
    if earlier_key != key and path.exists():
        kept = path.with_stem(f"questions-{earlier_key}")
        if not earlier_key or kept.exists():
            kept = path.with_stem(f"questions-{hashlib.sha256(path.read_bytes()).hexdigest()[:8]}")
        path.replace(kept)
        print(f"The pairs for the earlier settings are now in {kept.name}.")
    note.write_text(key, encoding="ascii")
    if not path.exists() and (waiting := path.with_stem(f"questions-{key}")).exists():
        waiting.replace(path)
    return path


def is_written(table: Table) -> bool:
    return {"question", "answer", "written_by"} <= {*table.columns}


def written_rows(table: Table) -> list[Row]:
    for reason, numbers in table.broken.items():
        print(f"Left out the lines {numbers[:8]} of the questions: {reason}.")
    return convert_each(
        table.records, lambda record: with_sources(from_columns(record, "question", "answer"), record)
    )


def read_questions(path: Path) -> list[Row]:
    """The rows of questions.csv, with any edits that were made to it."""
    table = read_records(path)
    if not {"question", "answer"} <= {*table.columns}:
        raise RuntimeError(
            f"{path} needs the columns question and answer. Mend it, or delete it to get it back."
        )
    return written_rows(table)
