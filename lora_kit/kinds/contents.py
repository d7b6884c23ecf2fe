"""What a file, a zip or a folder holds: a table, documents, or images or audio."""

import re
import zipfile
from contextlib import suppress
from pathlib import Path

from ..documents.formats import DOCUMENT_NAME, HTML_OPENING
from ..io.archives import LITTER, Archive
from ..io.options import ReadOptions
from ..media.columns import kind_of_file
from ..media.tables import TABLE_NAME
from .known import KINDS
from .media import MEDIA_KINDS

PLAIN_NAME = re.compile(r"(?i)\.te?xt(\.gz)?$")  # Such a file may as well hold a table.
METADATA_NAME = re.compile(r"(?i)(^|/)metadata\.(csv|tsv|jsonl|parquet|xlsx)$")
ABOUT_THE_DATA = re.compile(r"(?i)(^|/)(readme|licen[cs]e)[^/]*$")


def is_document_name(name: str) -> bool:
    return bool(DOCUMENT_NAME.search(name) and not PLAIN_NAME.search(name))


def is_document(path: Path) -> bool:
    """By its name, or by an opening that no table has."""
    if is_document_name(re.sub(r"(?i)\.gz$", "", path.name)):
        return True
    with suppress(OSError), path.open("rb") as file:
        opening = file.read(100)
        return opening.startswith(b"%PDF-") or (not path.suffix and bool(HTML_OPENING.match(opening)))
    return False


def is_collection(path: Path) -> bool:
    """A workbook is a zip too, and a zip that holds one table is read as that table."""
    if path.is_dir():
        return True
    try:
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not (name.endswith("/") or LITTER.search(name))]
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile):
        return False
    if {"[Content_Types].xml", "mimetype", "xl/workbook.xml"} & {*names}:
        return False
    return len(names) != 1 or bool(kind_of_file(names[0])) or is_document_name(names[0])


def holds_media(archive: Archive, options: ReadOptions) -> bool:
    """Documents come with images too, and images with a README or with a text file for each."""
    stems = {name.rpartition(".")[0].casefold() for name in archive.sizes if kind_of_file(name)}
    if not stems or options.kind in MEDIA_KINDS:
        return bool(stems)
    documents = list(filter(DOCUMENT_NAME.search, archive.sizes))
    has_table = any(map(TABLE_NAME.search, archive.sizes))
    as_text = options.media_column == "none" and not has_table
    if documents and (as_text or options.wants_passages):
        return False
    if any(map(METADATA_NAME.search, archive.sizes)):
        return True
    others = [
        name
        for name in documents
        if not (PLAIN_NAME.search(name) and name.rpartition(".")[0].casefold() in stems)
    ]
    if all(map(ABOUT_THE_DATA.search, others)):
        return len(stems) > len(others) or has_table
    return all(map(PLAIN_NAME.search, others)) and len(stems) > 10 * len(others)


def holds_documents(archive: Archive) -> bool:
    """A README or a licence beside tables does not count, since a downloaded data set has one."""
    documents = list(filter(DOCUMENT_NAME.search, archive.sizes))
    has_table = any(map(TABLE_NAME.search, archive.sizes))
    return bool(documents) and not (has_table and all(map(ABOUT_THE_DATA.search, documents)))


def reads_as_document(unit: str, options: ReadOptions) -> bool:
    """Whether a plain text file, whose records are each a "paragraph" or a "line", is read as a document."""
    if not (unit and KINDS[options.kind].takes_documents):
        return False
    return unit == "paragraph" if options.wants_passages is None else options.wants_passages
