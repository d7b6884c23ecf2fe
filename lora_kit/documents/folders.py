"""Reading one document, or all those of a zip or a folder. One that fails does not stop the others."""

import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from ..io.archives import OUTSIDE, Archive
from ..io.rows import sample_rows
from ..io.table import FileError
from ..io.types import Row
from .formats import DOCUMENT_NAME, read_document
from .passages import split_document

OTHER_FORMAT = "It is not Markdown, text, HTML, Word or PDF."


class Document(NamedTuple):
    name: str
    passages: list[Row]
    remark: str = ""  # Why it was skipped, or what to know of how it was read.


def to_document(name: str, read: Callable[[str], bytes], tokens: int, encoding: str = "auto") -> Document:
    try:
        text, remarks = read_document(read(name), name, encoding)
    except ValueError as error:
        return Document(name, [], str(error) if isinstance(error, FileError) else f"It {error}.")
    passages = split_document(text, name, tokens)
    return Document(name, passages, " ".join(remarks if passages else ["It holds no text.", *remarks]))


def read_documents(archive: Archive, tokens: int, encoding: str = "auto") -> Iterator[Document]:
    yield from (Document(name, [], f"It {OUTSIDE}.") for name in archive.outside)
    for name in archive.sizes:
        if DOCUMENT_NAME.search(name):
            yield to_document(name, archive.read, tokens, encoding)
        else:
            yield Document(name, [], OTHER_FORMAT)


def read_passages(path: str, tokens: int, limit: int | None, seed: int, encoding: str = "auto") -> list[Row]:
    """For the notebook, which says what it skipped."""
    place = Path(path).expanduser()
    if not place.exists():
        raise RuntimeError(f"There is no file or folder at {place}.")
    several = place.is_dir() or (zipfile.is_zipfile(place) and not DOCUMENT_NAME.search(place.name))
    documents = list(read_documents(Archive(place, whole=not several), tokens, encoding))
    for name, passages, remark in documents:
        if remark:
            print(f"{name}{'' if passages else ' is skipped'}: {remark}")
    if not (rows := [row for document in documents for row in document.passages]):
        raise RuntimeError(f"{place} holds no text that can be read.")
    return sample_rows(rows, limit, seed)
