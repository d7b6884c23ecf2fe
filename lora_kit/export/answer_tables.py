"""The rows that were to be answered, with their answers: as a CSV file or a workbook."""

import hashlib
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ..evaluate.metric import Answer
from ..io.review_columns import free_name
from ..io.types import NewRow, StoredValue
from .spreadsheets import write_csv, write_workbook


def write_answers(
    path: Path, new_rows: list[NewRow], answers: list[Answer], more: Mapping[str, list[str]] | None = None
) -> None:
    own = list(dict.fromkeys(name for row in new_rows for name in row["cells"]))
    added = {"answer": [answer.text for answer in answers], **(more or {})}
    if any(answer.confidence is not None for answer in answers):
        added["confidence"] = [
            "" if each.confidence is None else f"{each.confidence:.4f}" for each in answers
        ]
    added["note"] = [answer.note for answer in answers]
    columns = [*own]
    for name in added:
        columns.append(free_name(name, columns))
    lines = [
        [*(row["cells"].get(name, "") for name in own), *rest]
        for row, *rest in zip(new_rows, *added.values(), strict=True)
    ]
    if path.suffix.lower() == ".xlsx":
        confidence = columns[-2] if "confidence" in added else ""
        typed = (with_types(*each, columns, confidence) for each in zip(lines, new_rows, strict=True))
        write_workbook(path, columns, typed)
    else:
        write_csv(path, columns, lines)


def with_types(line: list[str], row: NewRow, columns: list[str], confidence: str) -> list[str | StoredValue]:
    stored = row.get("stored", {})
    return [
        ("n", text, "General") if name == confidence else stored.get(name, text)
        for name, text in zip(columns, line, strict=True)
    ]


@contextmanager
def keeping_earlier(path: Path) -> Iterator[None]:
    """An earlier file, which may have been edited, stays under another name unless the new one is the same."""
    if not path.exists():
        yield
        return
    earlier = content_digest(path)
    kept = path.replace(path.with_stem(f"{path.stem}-{earlier[:8]}"))
    yield
    if path.exists() and content_digest(path) == earlier:
        kept.unlink()
    else:
        print(f"The earlier answers are now in {kept.name}.")


def content_digest(path: Path) -> str:
    """A workbook also holds the time at which it was saved, which does not count."""
    if not zipfile.is_zipfile(path):
        return hashlib.sha256(path.read_bytes()).hexdigest()
    with zipfile.ZipFile(path) as book:
        parts = [(part.filename, part.CRC) for part in book.infolist() if part.filename.startswith("xl/")]
    return hashlib.sha256(repr(parts).encode()).hexdigest()
