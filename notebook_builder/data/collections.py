"""A zip or a folder as a Source: of pictures or clips, or of documents."""

import re
import zipfile
from collections.abc import Hashable
from pathlib import Path

from lora_kit.documents.formats import DOCUMENT_NAME
from lora_kit.io.archives import LITTER, Archive
from lora_kit.io.table import FileError, Table
from lora_kit.media.columns import kind_of_file
from lora_kit.media.tables import TABLE_NAME, read_media_table

from ..recipe import DataOptions, PredictOptions
from .documents import PLAIN_NAME
from .records import DataNeeds

METADATA_NAME = re.compile(r"(?i)(^|/)metadata\.(csv|tsv|jsonl|parquet|xlsx)$")
ABOUT_THE_DATA = re.compile(r"(?i)(^|/)(readme|licen[cs]e)[^/]*$")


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
    return len(names) != 1 or bool(
        kind_of_file(names[0]) or (DOCUMENT_NAME.search(names[0]) and not PLAIN_NAME.search(names[0]))
    )


def version_of_folder(path: Path) -> Hashable:
    """It changes when a file inside does."""
    try:
        files = Archive(path).members.items()
        return hash(
            tuple(
                (name, *file.stat()[6:7], file.stat().st_mtime_ns)
                for name, file in files
                if isinstance(file, Path)
            )
        )
    except (FileError, OSError) as error:
        return str(error)


def holds_media(archive: Archive, needs: DataNeeds, options: DataOptions) -> bool:
    """Documents come with pictures too, and pictures with a README or with a text file for each."""
    stems = {name.rpartition(".")[0].casefold() for name in archive.sizes if kind_of_file(name)}
    if not stems or {"pictures", "clips"} & {*needs.shapes}:
        return bool(stems)
    documents = list(filter(DOCUMENT_NAME.search, archive.sizes))
    has_table = any(map(TABLE_NAME.search, archive.sizes))
    as_text = options.media_column == "none" and not has_table
    if documents and (as_text or needs.wants_passages):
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


def holds_tables(archive: Archive) -> bool:
    """And no document but a README or a licence, as a downloaded data set does."""
    documents = filter(DOCUMENT_NAME.search, archive.sizes)
    return any(map(TABLE_NAME.search, archive.sizes)) and all(map(ABOUT_THE_DATA.search, documents))


def table_of_media(archive: Archive, options: DataOptions | PredictOptions, evaluation: bool) -> Table:
    header_row = None if options.header_row == "auto" else options.header_row
    return read_media_table(
        archive, evaluation, options.sheet, options.encoding, options.delimiter, header_row
    )
