"""Reading one document, or all those of a zip or a folder. One that fails does not stop the others."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..io.archives import OUTSIDE, Archive
from ..io.table import FileError, check_unpacked_size
from ..io.types import Row
from .formats import DOCUMENT_NAME, read_document
from .passages import split_document

OTHER_FORMAT = "It is not Markdown, text, HTML, Word or PDF."


class Document(NamedTuple):
    name: str
    passages: list[Row]
    remark: str = ""  # Why it was skipped, or what to know of how it was read.
    code: str = "document_remark"  # A name for the kind of remark.


def to_document(name: str, read: Callable[[str], bytes], tokens: int, encoding: str = "auto") -> Document:
    try:
        text, remarks = read_document(read(name), name, encoding)
    except FileError as error:
        return Document(name, [], str(error), error.note.code)
    except ValueError as fault:
        return Document(name, [], f"It {fault}.", "damaged_file")
    if passages := split_document(text, name, tokens):
        return Document(name, passages, " ".join(remarks))
    return Document(name, [], " ".join(["It holds no text.", *remarks]), "empty_document")


def read_documents(archive: Archive, tokens: int, encoding: str = "auto") -> Iterator[Document]:
    yield from (Document(name, [], f"It {OUTSIDE}.", "file_outside_archive") for name in archive.outside)
    check_unpacked_size(sum(size for name, size in archive.sizes.items() if DOCUMENT_NAME.search(name)))
    for name in archive.sizes:
        # Sphinx copies each page's source into the site.
        if (
            page := re.sub(r"(^|/)_sources/(.*?)(\.\w+)?\.txt$", r"\1\2.html", name)
        ) != name and page in archive.sizes:
            yield Document(name, [], "It is in _sources, and its page is read instead.", "source_of_a_page")
        elif DOCUMENT_NAME.search(name):
            yield to_document(name, archive.read, tokens, encoding)
        elif name.lower().endswith(".zip"):
            yield Document(name, [], "It is a zip inside another. Unpack it first.", "inner_zip")
        else:
            yield Document(name, [], OTHER_FORMAT, "not_a_document")
