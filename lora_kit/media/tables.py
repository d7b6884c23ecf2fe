"""The tables of a zip or a folder that name its images or audio."""

import csv
import posixpath
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace

from ..io.cells import cell_text
from ..io.collection import ABOUT_THE_DATA, FOLDER, TABLE_NAME, Collection, Reason
from ..io.column_finder import ColumnFinder, fold_name
from ..io.decoding import decode_text
from ..io.options import ReadOptions
from ..io.rewriting import rewrite_table
from ..io.table import FileError, Table, columns_of
from ..io.types import Record
from .columns import files_in_chat, find_media, kind_of_file, listed_files
from .matching import FileIndex, stem_of

FILE_COLUMN = "file_name"
LIST_NAME = re.compile(r"(?i)\.(txt|text|list|lst|trans|tab)$|(^|/)text$")
METADATA_NAME = re.compile(r"(?i)(^|/)metadata\.(csv|tsv|jsonl?|parquet|xlsx)$")
SEPARATORS = ("|", "\t", ",", ";", ":", " ")
SAMPLE_LINES = 50


def read_tables(
    collection: Collection, index: FileIndex, names: list[str], options: ReadOptions
) -> dict[str, Table]:
    """Those of these files that are tables of the media. One that is called metadata overrules the others."""
    names = [
        n for n in names if (TABLE_NAME.search(n) or LIST_NAME.search(n)) and not ABOUT_THE_DATA.search(n)
    ]
    if metadata := list(filter(METADATA_NAME.search, names)):
        collection.leave_out({*names} - {*metadata}, Reason("the metadata table is read instead", "notice"))
    collection.check_size(metadata or names)
    tables = {}
    for name in metadata or names:
        try:
            table = _read_table(collection, index, name, options)
        except FileError as error:
            if metadata:
                raise
            fault = str(error).removeprefix(f"{name}: ")
            collection.leave_out([name], Reason(f"it cannot be read ({fault})"))
            continue
        if metadata or find_media(table)[0]:
            tables[name] = table
        else:
            collection.leave_out([name], Reason("it names none of the files"))
    return tables


def _read_table(collection: Collection, index: FileIndex, name: str, options: ReadOptions) -> Table:
    if options.header_row == "auto" and not re.search(r"(?i)\.(jsonl?|ndjson|parquet|xlsx)$", name):
        with suppress(ValueError):  # Then the reader of tables names the fault.
            text = decode_text(collection.archive.read(name), options.encoding, table := Table())
            if _read_lines(text, index, name, table):
                return table
    table = collection.read_table(name, options, name if TABLE_NAME.search(name) else f"{name}.csv")
    if len(table.records) == 1 and _name_files(table.columns, index, name):  # As {"1.png": "A cat."}.
        table = Table.of([{FILE_COLUMN: key, "text": cell} for key, cell in table.records[0].items()])
    return _with_files_found(rewrite_table(table, options, only_annotations=True), index, name, options)


def _name_files(cells: list[str], index: FileIndex, table: str) -> bool:
    """Any table has small numbers, so those count only where they name most of their folders' files."""
    sample = cells[:: len(cells) // SAMPLE_LINES + 1]
    found = [name for cell in sample if (name := index.find(cell, table))]
    are_numbers = all(cell.strip().isdecimal() for cell in sample)
    if 2 * len(found) <= len(sample):  # The table may be that of a data set of which only a part is here.
        present = index.by_stem.keys() & map(stem_of, cells)
        return not are_numbers and 2 * len(present) > len(index.names)
    in_folders = sum(index.folders[folder] for folder in set(map(posixpath.dirname, found)))
    return not are_numbers or 2 * len({*cells}) > in_folders


def _file_named(cell: str, index: FileIndex, table: str) -> str:
    """A cell that the archive can follow stays as it is. An id without a file gets an ending, and is then missing."""
    with suppress(ValueError):
        index.archive.find(cell, posixpath.dirname(table))
        return cell
    is_id = cell.strip() and not kind_of_file(cell) and not cell.startswith("[")
    return index.find(cell, table) or cell + (posixpath.splitext(index.names[0])[1] if is_id else "")


def _read_lines(text: str, index: FileIndex, name: str, table: Table) -> bool:
    """Lines without a header that each open with a file, as in LJSpeech, LibriSpeech and Kaldi. False for others."""
    lines = {number: line.strip() for number, line in enumerate(text.split("\n"), 1) if line.strip()}
    for mark in SEPARATORS:
        first = [line.partition(mark)[0].strip('"') for line in lines.values() if mark in line]
        if 2 * len(first) > len(lines) and _name_files(first, index, name):
            if not (index.find(first[0], name) or kind_of_file(first[0]) or re.search(r"\d", first[0])):
                return False  # That is a header.
            break
    else:
        return False
    rows = {
        number: next(csv.reader([line], delimiter=mark)) if mark in ",;" else line.split(mark)
        for number, line in lines.items()
    }
    widths = set(map(len, rows.values())) - {1}
    if mark in ": " or (mark in ",;" and len(widths) > 1):  # The mark is part of the text too.
        rows = {number: [cells[0], mark.join(cells[1:])] for number, cells in rows.items()}
    # A speaker may stand before the text, and the same text with its numbers spelt out after it.
    lengths = Counter[int]()
    for cells in rows.values():
        lengths.update({at: len(cell) for at, cell in enumerate(cells) if at})
    place = min(at for at, length in lengths.items() if 2 * length >= max(lengths.values()))
    for number, cells in rows.items():
        record: Record = {FILE_COLUMN: _file_named(cells[0], index, name)}
        record |= {"text" if at == place else f"column {at + 1}": cell for at, cell in enumerate(cells) if at}
        table.add(number, record)
    table.columns = columns_of(table.records)
    return True


def _with_files_found(table: Table, index: FileIndex, name: str, options: ReadOptions) -> Table:
    """Where a cell gives a file's id, or a name that several folders have, the file's own name takes its place."""
    kind, columns = find_media(table)
    if kind and len(columns) != 1:
        return table
    find = ColumnFinder(table.columns, table.sample())
    find.ignore_index(besides=())
    for column in columns or find.columns:
        cells = [cell_text(record.get(column)) for record in table.records]
        is_nested = any(isinstance(cell, dict | list) for cell in find.values(column))
        if is_nested or not _name_files(cells, index, name):
            continue
        own = columns or fold_name(column) == fold_name(options.media_column)
        target = column if own else FILE_COLUMN
        records = [
            record | {target: _file_named(cell, index, name)}
            for record, cell in zip(table.records, cells, strict=True)
        ]
        return replace(table, records=records, columns=list(dict.fromkeys([*table.columns, target])))
    return table


def files_of(record: Record, columns: list[str], collection: Collection) -> list[str]:
    """The archive's files that a record names, in these columns or in a conversation."""
    cells = [each for column in columns for each in listed_files(record.get(column))]
    cells += [each for cell in record.values() if isinstance(cell, list) for each in files_in_chat(cell)]
    found = []
    for cell in cells:
        written = cell.get("path") or cell.get("url") if isinstance(cell, dict) else cell
        with suppress(ValueError):
            found.append(collection.archive.find(str(written)[:1000], str(record.get(FOLDER, ""))))
    return found
