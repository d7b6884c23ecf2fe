"""What a file, a zip or a folder holds: a table, documents, or images or audio."""

import re
import zipfile
from contextlib import suppress
from pathlib import Path

from ..documents.formats import DOCUMENT_NAME, HTML_OPENING
from ..io.archives import LITTER, Archive
from ..io.collection import ABOUT_THE_DATA
from ..io.folder_labels import find_labels
from ..io.options import ReadOptions
from ..media.columns import kind_of_file
from ..media.layouts import index_media
from ..media.tables import METADATA_NAME
from .collections import are_split, table_names
from .known import KINDS
from .media import MEDIA_KINDS

PLAIN_NAME = re.compile(r"(?i)\.te?xt(\.gz)?$")  # Such a file may as well hold a table.
MARKUP_NAME = re.compile(r"(?i)\.(md|markdown|mdx|rst|x?html?)$")
FILES_A_DOCUMENT = 10  # With more images or clips than this for each, the documents only describe them.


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
    if len(names) != 1:
        return True
    return bool(kind_of_file(names[0])) or is_document_name(names[0]) or names[0].lower().endswith(".zip")


def holds_media(archive: Archive, options: ReadOptions) -> bool:
    """Documents come with images too, and images with a README or with a text file for each."""
    has_media = any(map(kind_of_file, archive.sizes))
    if not has_media or options.kind in MEDIA_KINDS:
        return has_media
    index, tables = index_media(archive, options.kind)[1], table_names(archive)
    documents = list(filter(DOCUMENT_NAME.search, archive.sizes))
    if options.media_column == "none" or (documents and options.wants_passages):
        return False
    figures = {each for name in filter(MARKUP_NAME.search, documents) for each in index.mentioned_in(name)}
    takes_documents = KINDS[options.kind].takes_documents
    if takes_documents and 2 * len(figures) >= len(index.names):
        return False
    if any(map(METADATA_NAME.search, archive.sizes)):
        return True
    texts = [name for name in documents if PLAIN_NAME.search(name)]
    answers = {*index.described_by([*texts, *tables])} | {name for name in texts if index.named_like(name)}
    others = [name for name in documents if name not in answers]
    if all(map(ABOUT_THE_DATA.search, others)):
        is_labelled = bool(answers or find_labels(index.names)[0])
        return is_labelled or len(index.names) > (FILES_A_DOCUMENT * len(tables) or len(others))
    wants_pages = takes_documents and not options.needs_answer and not all(map(PLAIN_NAME.search, others))
    return not wants_pages and len(index.names) > FILES_A_DOCUMENT * len(others)


def holds_documents(archive: Archive, options: ReadOptions) -> bool:
    """A README or a licence beside tables does not count, since a downloaded data set has one."""
    documents = list(filter(DOCUMENT_NAME.search, archive.sizes))
    kind, tables = KINDS[options.kind], table_names(archive)
    if not tables:  # A classifier's train.txt and test.txt hold a row on each line.
        return bool(documents) and not ("classes" in kind.shapes and are_split(documents))
    prefers_tables = not options.wants_passages and (options.needs_answer or are_split(tables))
    return kind.takes_documents and not prefers_tables and not all(map(ABOUT_THE_DATA.search, documents))


def reads_as_document(unit: str, options: ReadOptions) -> bool:
    """Whether a plain text file, whose records are each a "paragraph" or a "line", is read as a document."""
    if not (unit and KINDS[options.kind].takes_documents):
        return False
    return unit == "paragraph" if options.wants_passages is None else options.wants_passages
