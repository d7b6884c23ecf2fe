"""Documents as a Source: a row for each passage, and an account of each file."""

import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lora_kit.documents.folders import OTHER_FORMAT, Document, to_document
from lora_kit.documents.formats import DOCUMENT_NAME, HTML_OPENING
from lora_kit.documents.pairs import PAIR_COLUMNS, with_sources
from lora_kit.io.archives import Archive
from lora_kit.io.table import FileError, Table
from lora_kit.io.types import Row
from lora_kit.io.unpacking import unpack_file

from ..recipe import DataOptions
from .records import (
    DataNeeds,
    DocumentFacts,
    Progress,
    Source,
    count_of,
    in_plain_form,
    row_function,
    with_mapping,
    with_table,
)

AS_TEXT = ("from_text", {"column": "text"})
PLAIN_NAME = re.compile(r"(?i)\.te?xt(\.gz)?$")  # Such a file may as well hold a table.
MAX_WARNINGS = 5


def takes_documents(needs: DataNeeds) -> bool:
    return bool({"text", "passages"} & {*needs.shapes})


def is_document(path: Path) -> bool:
    """By its name, or by an opening that no table has."""
    name = re.sub(r"(?i)\.gz$", "", path.name)
    if DOCUMENT_NAME.search(name) and not PLAIN_NAME.search(name):
        return True
    with suppress(OSError), path.open("rb") as file:
        opening = file.read(100)
        return opening.startswith(b"%PDF-") or (not path.suffix and bool(HTML_OPENING.match(opening)))
    return False


def names_documents(place: str, needs: DataNeeds) -> bool:
    """Of a path that only the notebook opens. A text file or a zip may hold a table, so there the recipe says."""
    path = Path(place)
    sure = not path.suffix or (DOCUMENT_NAME.search(place) and not PLAIN_NAME.search(place))
    asked = needs.wants_passages and (path.suffix.lower() == ".zip" or PLAIN_NAME.search(place))
    return takes_documents(needs) and bool(sure or asked)


def as_passages(source: Source, needs: DataNeeds) -> Source:
    shape = "passages" if "passages" in needs.shapes else "text"
    return replace(source, shape=shape, mapping=AS_TEXT, unit="passage", passage_tokens=needs.passage_tokens)  # type: ignore[arg-type]


def read_one_document(path: Path, needs: DataNeeds, encoding: str) -> Document:
    try:
        if path.suffix.lower() in (".gz", ".zip"):
            content, name = unpack_file(path)
            return to_document(name, lambda _: content, needs.passage_tokens, encoding)
        return to_document(path.name, Archive(path, whole=True).read, needs.passage_tokens, encoding)
    except FileError as error:
        return Document(path.name, [], str(error))
    except (EOFError, OSError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        return Document(path.name, [], f"It cannot be opened ({error}). Save or copy it again.")


def with_documents(
    source: Source, documents: Iterable[Document], needs: DataNeeds, progress: Progress | None = None
) -> Source:
    rows: list[Row] = []
    files = []
    for name, passages, remark in documents:
        files.append(DocumentFacts(name, len(rows) + 1, len(passages), remark))
        rows += passages
        if progress:
            progress(len(rows))
    source = replace(
        as_passages(source, needs),
        rows=rows,
        numbers=range(1, len(rows) + 1),
        total=len(rows),
        documents=tuple(files),
    )
    if not rows:
        source = replace(source, shape=None, mapping=None, total=None)
    for message, is_skipped in _remarks(files, source.name):
        source = source.noting("error" if not rows else "warning" if is_skipped else "notice", message)
    return source


def _remarks(files: list[DocumentFacts], source_name: str) -> Iterator[tuple[str, bool]]:
    remarked = [file for file in files if file.remark not in ("", OTHER_FORMAT)]
    remarked.sort(key=lambda file: bool(file.passages))
    for name, _, count, remark in remarked[:MAX_WARNINGS]:
        yield (
            remark if name == source_name else f"{name!r:.200}{'' if count else ' is skipped'}. {remark}",
            not count,
        )
    if rest := remarked[MAX_WARNINGS:]:
        names = ", ".join(repr(file.name[-80:]) for file in rest[:20])
        yield (
            f"{count_of(len(rest), 'more file')} could not be read whole, or as UTF-8: {names}.",
            not rest[0].passages,
        )
    if others := [repr(file.name[-80:]) for file in files if file.remark == OTHER_FORMAT]:
        amount = count_of(len(others), "file")
        yield (
            f"Skipped {amount} not in Markdown, text, HTML, Word or PDF, such as {', '.join(others[:3])}.",
            False,
        )


def carried_documents(table: Table) -> list[Document]:
    """The passages that travelled with a notebook. Empty for any other rows."""
    documents: dict[str, list[Row]] = {}
    for record in table.records:
        text, name, section = (record.get(part) for part in ("text", "document", "section"))
        if not (isinstance(text, str) and isinstance(name, str) and isinstance(section, str)):
            return []
        documents.setdefault(name, []).append({"text": text, "document": name, "section": section})
    return [Document(*each) for each in documents.items()]


def with_pairs(source: Source, table: Table, options: DataOptions, needs: DataNeeds) -> Source:
    """Questions and answers that are written already, with the passages that they name."""
    table = replace(table, columns=[column for column in table.columns if column not in PAIR_COLUMNS])
    source, table = in_plain_form(source, table, options)
    source = with_mapping(source, table.records, options, needs) if table.records else source
    if source.mapping and source.shape == "messages":
        convert = row_function(source.mapping)
        source = with_table(source, table, lambda record: with_sources(convert(record), record))
    else:
        source = with_table(source, table)
    return replace(source, total=len(source.rows) if source.mapping else None)
