"""Where the answers to a zip's or a folder's images or audio are: in tables, in text files, or in folder names."""

import posixpath
import re
from collections import Counter

from ..io.archives import Archive
from ..io.cells import cell_text
from ..io.collection import ABOUT_THE_DATA, Collection, Reason
from ..io.column_finder import ColumnFinder, ShapeError, fold_name, list_columns
from ..io.decoding import decode_text
from ..io.folder_labels import OUTER, add_files, find_labels, with_labels
from ..io.notes import some_names
from ..io.options import ReadOptions
from ..io.splits import find_splits, folder_splits
from ..io.table import Table
from ..io.types import Record
from .columns import WITHOUT_ANSWERS, MediaKind, find_media, kind_of_file, recognise_media
from .matching import TEXT_ENDINGS, FileIndex
from .subtitles import Cue, read_cues
from .tables import FILE_COLUMN, files_of, read_tables

CAMERA_FILE = re.compile(r"(?i)\.(mov|mp4|aae|xmp|dng|cr[23]|nef|arw)$")  # Named like a photo, and no answer.
BOXES = re.compile(r"\d+( [01]\.\d+){4,} ?")  # A line of YOLO's labels.
SUBTITLES = (".srt", ".vtt")
MAX_TEXT_BYTES = 10_000_000


def index_media(archive: Archive, wanted: str) -> tuple[MediaKind, FileIndex]:
    """The files of the kind that is wanted, or else of the commoner kind."""
    kinds = {name: kind for name in archive.sizes if (kind := kind_of_file(name))}
    counts = Counter(kinds.values())
    kind = max(counts, key=lambda each: (each == wanted, counts[each]))
    return kind, FileIndex(archive, [name for name in kinds if kinds[name] == kind])


def _other_files(index: FileIndex, texts: dict[str, list[str]]) -> list[str]:
    own = set(_all_of(texts))
    return [name for name in index.archive.sizes if name not in own and not kind_of_file(name)]


def read_to_train(archive: Archive, options: ReadOptions) -> Collection:
    """Raises DataError."""
    collection, (kind, index) = Collection(archive), index_media(archive, options.kind)
    texts = index.text_files()
    others = _other_files(index, texts)
    tables = read_tables(collection, index, others, options)
    wants_folders = fold_name(options.response_column) in ("label", fold_name(OUTER))
    lists = [name for name, table in tables.items() if not _has_answers(table, options, wants_folders)]
    collection.leave_out(lists, Reason("it lists files, and no answers"))
    if answering := {name: table for name, table in tables.items() if name not in lists}:
        collection.add_tables(answering, split=True)
        _set_test_rows_apart(collection, index)
        collection.leave_out(_all_of(texts), Reason("the table gives the answers"))
        return collection
    unread = [
        n for n in others if n not in tables and not (ABOUT_THE_DATA.search(n) or CAMERA_FILE.search(n))
    ]
    texts = texts or _only_text_in_each_folder(index, unread)
    labels, test = find_labels(index.names)
    has_labels = bool(labels) and (kind == "image" or wants_folders)
    wants_texts = 2 * len(texts) >= len(index.names) or fold_name(options.response_column) == "text"
    if texts and (not has_labels or (wants_texts and not wants_folders)):
        _add_texts(collection, index, texts, labels, test, kind)
        return collection
    if not wants_folders and (telling := index.described_by(unread)):
        message = f"The answers seem to be in {some_names([*telling])}, in a form that is not read."
        choices = {"Take the folders as labels": {"response_column": "label"}} if has_labels else {}
        raise ShapeError("answers_not_read", f"{message} {WITHOUT_ANSWERS[kind]}", "response_column", choices)
    if not has_labels:
        listed = "".join(f" {name} has only {list_columns(tables[name].columns)}." for name in lists[:1])
        raise ShapeError(
            "media_without_answers", f"Nothing says what to answer.{listed} {WITHOUT_ANSWERS[kind]}"
        )
    collection.leave_out(_all_of(texts), Reason("the folders are the labels (see data.response_column)"))
    named = with_labels(collection, labels, index.names, is_chosen=wants_folders)
    add_files(collection, {name: [{FILE_COLUMN: name} | labels[name]] for name in named}, test)
    return collection


def _has_answers(table: Table, options: ReadOptions, wants_folders: bool) -> bool:
    """Any other fault of the table is named when its rows are read."""
    try:
        kind, columns = find_media(table, options.media_column)
        if kind:
            others = [column for column in table.columns if column not in columns]
            recognise_media(ColumnFinder(others, table.sample()), kind, columns, options)
    except ShapeError as error:
        return error.note.code != ("no_such_column" if wants_folders else "media_without_answers")
    return True


def _all_of(texts: dict[str, list[str]]) -> list[str]:
    return [name for names in texts.values() for name in names]


def _only_text_in_each_folder(index: FileIndex, others: list[str]) -> dict[str, list[str]]:
    """Where each sample has a folder of its own, the names in it need not be alike."""
    found: dict[str, list[str]] = {}
    for name in others:
        if name.lower().endswith(TEXT_ENDINGS) and index.folders[posixpath.dirname(name)] == 1:
            found.setdefault(posixpath.dirname(name), []).append(name)
    texts = {name: found.get(posixpath.dirname(name), []) for name in index.names}
    return {name: own for name, own in texts.items() if len(own) == 1}


def _add_texts(
    collection: Collection,
    index: FileIndex,
    texts: dict[str, list[str]],
    labels: dict[str, Record],
    test: set[str],
    kind: MediaKind,
) -> None:
    """Subtitles and Whisper's segments give a row for each stretch of the recording."""
    collection.check_size(own[0] for own in texts.values())
    records: dict[str, list[Record]] = {}
    for name in index.names:
        if name not in texts:
            collection.leave_out([name], Reason("no text file is named like it"))
            continue
        try:
            source, text, cues = _read_answer(collection.archive, texts[name], kind)
        except ValueError:
            collection.leave_out([name, *texts[name]], Reason("the text file cannot be read"))
            continue
        if BOXES.fullmatch(text.strip().partition("\n")[0]):
            collection.leave_out(
                [name, *texts[name]], Reason("the text file holds boxes, which are not trained")
            )
            continue
        own: list[Record] = [cue._asdict() for cue in cues] or [{"text": text}]
        records[name] = [{FILE_COLUMN: name, **each, **labels.get(name, {})} for each in own]
        collection.sources[name] = source
        collection.leave_out(
            {*texts[name]} - {source}, Reason("another text file of that name is read", "notice")
        )
    add_files(collection, records, test)
    if len(collection.train.records) > len(records):
        collection.train.unit = "clip"


def _read_answer(archive: Archive, sources: list[str], kind: MediaKind) -> tuple[str, str, list[Cue]]:
    """The one that is taken, its text, and any cues. Raises ValueError."""
    source, *others = sources
    text = decode_text(archive.read(source, MAX_TEXT_BYTES), "auto", Table(), markup=True)
    cues, is_subtitles = read_cues(text) if kind == "audio" else [], source.lower().endswith(SUBTITLES)
    if is_subtitles and len(cues) < 2 and others:  # Nothing needs cutting, and people correct the plain text.
        return _read_answer(archive, others, kind)
    if is_subtitles and not cues:
        raise ValueError
    return source, text, cues


def _set_test_rows_apart(collection: Collection, index: FileIndex) -> None:
    """Where one table has both sides, a column or the files' folders tell them apart."""
    table = collection.train
    if collection.test:
        return
    column = next((name for name in table.columns if fold_name(name) in ("split", "subset", "set")), "")
    splits = find_splits({str(at): [cell_text(each.get(column))] for at, each in enumerate(table.records)})
    tested = set(map(int, splits.test)) if splits else set()
    if not splits and (splits := folder_splits(index.names)):
        columns = find_media(table)[1]
        tested = {
            at
            for at, each in enumerate(table.records)
            if splits.test & {*files_of(each, columns, collection)}
        }
    if 0 < len(tested) < len(table.records):
        collection.test = table.subset(sorted(tested))
        collection.test.notes, collection.test.broken, collection.test.skipped = [], {}, {}
        collection.train = table.subset([at for at in range(len(table.records)) if at not in tested])


def read_to_answer(archive: Archive, options: ReadOptions) -> Collection:
    """A row for each line of the tables, and one for every other file, in whichever folder. Raises DataError."""
    collection, (_, index) = Collection(archive), index_media(archive, options.kind)
    tables = read_tables(collection, index, _other_files(index, index.text_files()), options)
    collection.add_tables(tables, split=False)
    table = collection.train
    kind, columns = find_media(table)
    records = [*table.records, *table.unread.values()]
    listed = {name for record in records for name in files_of(record, columns, collection)}
    collection.used |= listed
    if not kind:
        table.unit, columns = table.unit if tables else "file", [FILE_COLUMN]
        table.columns = list(dict.fromkeys([*table.columns, FILE_COLUMN]))
    others = [name for name in index.names if name not in listed]
    if not columns:
        collection.leave_out(others, Reason("no conversation shows it"))
        return collection
    for number, name in enumerate(others, table.last_number() + 1):
        table.add(number, {columns[0]: name})
    collection.used.update(others)
    if tables and others:
        table.note("files_added", f"Its table does not list {some_names(others)}, which get rows after it.")
    return collection
