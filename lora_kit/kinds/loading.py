"""From a source to rows. The page, the command line and the notebook all come this way."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ..documents.folders import read_documents, to_document
from ..io import files
from ..io.archives import Archive
from ..io.collection import Collection, Reason
from ..io.column_finder import list_columns
from ..io.folder_labels import find_labels
from ..io.notes import DataError, Note, some_names
from ..io.options import RESOLUTION, FileOptions, ReadOptions
from ..io.table import SAMPLE_RECORDS, FileError, Progress, Table
from ..io.types import Row, Shape
from ..io.unpacking import unpack_file
from ..media.columns import MediaKind, find_media, kind_of_file
from ..media.layouts import read_to_train
from ..media.store import MediaStore
from . import collections
from .contents import holds_documents, holds_media, is_collection, is_document, reads_as_document
from .dataset import HOLDS, Dataset, print_notes
from .documents import add_documents
from .known import KINDS, kind_of
from .media import MEDIA_KINDS
from .split_folders import settle_test, split_documents
from .trying import leads_to_rows, with_tried_choices

Place = str | Path | Mapping[str, str] | Table
ReadTable = Callable[[Path, FileOptions, Progress | None], Table]
Stores = MediaStore | Callable[[MediaKind, int], MediaStore] | None
NOT_TEST = Reason("it is not a test file", "notice")
OTHERS_MEASURED = Reason("it is a test file, and data.eval_source names others", "notice")
TEST_UNUSABLE = Reason("it is a test file that cannot be measured on", None)
TRIED_FILES = 5  # A choice of columns is tried on so many images or clips.


def load_rows(
    source: Place | list[Row],
    kind: str = "auto",
    *,
    media: Stores = None,
    quiet: bool = False,
    progress: Progress | None = None,
    read_table: ReadTable = files.read_table,
    **options: object,
) -> Dataset:
    """Read training data. The result has `rows` in TRL's form, and `notes` on what was assumed or left out.

    `source` is a file, a zip or a folder; a Hub data set as dict(path=..., name=..., split=...); or a list of rows.
    `kind` is what can be trained on: auto (chats or text), chats, text, pairs, feedback (answers labelled good or
    bad), prompts, labelled_texts, image, audio or documents.
    `options` are the fields of lora_kit.io.options.ReadOptions: max_rows and seed for a random sample, and what a
    note calls data.NAME, such as prompt_column, response_column, prompt_template or sheet.
    `media` takes the images or audio files.

    It prints the notes, and raises RuntimeError if the data cannot be used. With `quiet` it does neither.
    """
    if kind not in KINDS:
        raise ValueError(f"There is no kind of data {kind!r}. Choose from {', '.join(KINDS)}.")
    how = ReadOptions(kind=kind, **options)  # type: ignore[arg-type]
    if isinstance(source, Mapping):
        how = replace(how, keep_records=False)  # They may hold images.
    if isinstance(source, list):
        return _as_they_are(source, how)
    dataset = _Loader(media, progress, read_table).load(source, Dataset(name_of(source), how))
    if not quiet:
        # A sample's rows have no numbers that the user could look up.
        faults = () if isinstance(source, Mapping) else kind_of(dataset).check(dataset)
        print_notes(dataset.name, [*dataset.notes, *faults, *_summary(dataset)])
        print_notes(f"{dataset.name}, test files", dataset.test.notes if dataset.test else [])
    return dataset


def read_questions(path: Path) -> list[Row]:
    """The rows of questions.csv, with any edits that were made to it."""
    dataset = load_rows(path, "documents", quiet=True, prompt_column="question", response_column="answer")
    if not dataset.mapping:
        raise RuntimeError(
            f"{path} needs the columns question and answer. Fix it, or delete it to get it back."
        )
    print_notes(dataset.name, dataset.notes)
    return dataset.rows


def name_of(source: Place) -> str:
    if isinstance(source, Table | Mapping):
        return "rows" if isinstance(source, Table) else source["path"]
    path = Path(source)
    return (path.resolve() if path.is_dir() else path).name or str(path)


def store_for(kind: MediaKind, media: Stores, resolution: int = RESOLUTION) -> MediaStore:
    if callable(media):
        return media(kind, resolution)
    return media or MediaStore(MEDIA_KINDS[kind].file_check(resolution))


def _as_they_are(rows: list[Row], options: ReadOptions) -> Dataset:
    shapes = KINDS[options.kind].shapes
    is_text = bool(rows) and "text" in rows[0]
    shape: Shape = next((each for each in shapes if (each in ("text", "passages")) == is_text), shapes[0])
    return Dataset("rows", options, rows, shape=shape, numbers=list(range(1, len(rows) + 1)))


def _summary(dataset: Dataset) -> list[Note]:
    wanted = KINDS[dataset.options.kind]
    if dataset.shape and dataset.shape not in wanted.shapes:
        needed = " or ".join(HOLDS[shape] for shape in wanted.shapes)
        message = f"It holds {HOLDS[dataset.shape]}, and this training needs {needed}."
        return [Note("wrong_shape", message, level="error")]
    if not dataset.mapping or dataset.passage_tokens:
        return []
    columns = ", ".join(f"{part}={column!r}" for part, column in dataset.mapping[1].items())
    return [Note("rows_read", f"{len(dataset.rows):,} rows were read, with {columns}.")]


@dataclass
class _Loader:
    media: Stores
    progress: Progress | None
    read_table: ReadTable

    def load(self, source: Place, dataset: Dataset) -> Dataset:
        options = dataset.options
        try:
            if isinstance(source, Table):
                self.add_table(dataset, source)
            elif isinstance(source, Mapping):
                from ..io.hub_records import read_hub_table  # The app does not have the datasets library.

                self.add_table(dataset, read_hub_table(source, options, options.kind in MEDIA_KINDS))
            else:
                self.add_path(dataset, Path(source).expanduser() if isinstance(source, str) else source)
        except DataError as error:
            dataset.notes.append(_with_default_offered(error.note, options.file_options))
        if options.max_test_rows != 0 and not options.evaluation and dataset.documents:
            dataset = split_documents(dataset)
            settle_test(dataset)
        return dataset.sampled(options.max_rows)

    def add_path(self, dataset: Dataset, path: Path) -> None:
        options = dataset.options
        if is_collection(path):
            self.add_archive(dataset, Archive(path))
            return
        if not is_document(path):
            table = self.read_table(path, options.file_options, self.progress)
            if not reads_as_document(table.prose, options):
                self.add_table(dataset, table)
                return
        if path.suffix.lower() in (".gz", ".zip"):
            content, name = unpack_file(path)
            document = to_document(name, lambda _: content, options.passage_tokens, options.encoding)
        else:
            document = to_document(
                path.name, Archive(path, whole=True).read, options.passage_tokens, options.encoding
            )
        add_documents(dataset, [document])

    def add_archive(self, dataset: Dataset, archive: Archive) -> None:
        options, kind = dataset.options, KINDS[dataset.options.kind]
        tables, texts = collections.table_names(archive), collections.text_names(archive)
        if holds_media(archive, options):
            self.add_collection(dataset, read_to_train(archive, options))
        elif "classes" in kind.shapes and len(texts) > len(tables) and find_labels(texts)[0]:
            self.add_collection(dataset, collections.collect_texts(archive, options, labelled=True))
        elif holds_documents(archive, options):
            documents = read_documents(archive, options.passage_tokens, options.encoding)
            add_documents(dataset, documents, self.progress)
        elif tables or collections.are_split(texts):
            self.add_collection(
                dataset, collections.collect_tables(archive, tables or texts, options, split=True)
            )
        else:
            only = f", only {some_names([*archive.sizes])}" if archive.sizes else ""
            message = f"It holds no tables, documents, images or audio{only}."
            raise FileError("nothing_to_read", message)

    def add_collection(self, dataset: Dataset, collection: Collection) -> None:
        options, table, test = dataset.options, collection.train, collection.test
        archive = collection.archive
        if test and options.evaluation:
            collections.leave_out_side(collection, table, NOT_TEST)
            table, test = test, None
        elif test and options.max_test_rows == 0:
            collections.leave_out_side(collection, test, OTHERS_MEASURED)
            test = None
        if table.records or table.broken:
            self.add_table(dataset, table, archive)
        else:  # The account of the files gives the reasons.
            dataset.note("no_usable_rows", "None of its files can be used.", level="error")
        collections.account_for_rows(collection, table, dataset)
        if test and dataset.rows:
            # The training files settle the columns and the prompt, so that both sides are asked alike.
            alike = replace(dataset.settled_options, evaluation=True, max_rows=options.max_test_rows)
            self.add_table(tested := Dataset(dataset.name, alike), test, archive)
            dataset.test = tested.sampled(options.max_test_rows)
            settle_test(dataset)
        if test and dataset.test:
            collections.account_for_rows(collection, test, dataset.test)
        elif test:
            collections.leave_out_side(collection, test, TEST_UNUSABLE)
        collections.close_account(collection, dataset)

    def add_table(self, dataset: Dataset, table: Table, archive: Archive | None = None) -> None:
        options = dataset.options
        self.read(dataset, table, archive)
        sample = table.subset(range(0, len(table.records), len(table.records) // SAMPLE_RECORDS + 1))

        def read(changed: ReadOptions) -> Dataset:
            trial = Dataset(dataset.name, replace(changed, max_rows=TRIED_FILES))
            replace(self, progress=None).read(trial, sample, archive)
            return trial

        dataset.notes = [with_tried_choices(note, options, read) for note in dataset.notes]
        if (
            dataset.media
            and options.kind not in MEDIA_KINDS
            and len(table.columns) > 2
            and table.unit != "file"
        ):
            dataset.reads_as_text = leads_to_rows(options, {"media_column": "none"}, read)

    def read(self, dataset: Dataset, table: Table, archive: Archive | None) -> None:
        options = dataset.options
        dataset.columns = tuple(table.columns)
        has_files = bool(archive and any(map(kind_of_file, archive.sizes)))
        try:
            named = has_files or options.kind in MEDIA_KINDS
            found, columns = find_media(table, options.media_column, embedded=not named)
            if found:
                store = store_for(found, self.media, options.resolution)
                MEDIA_KINDS[found].read_files(dataset, table, columns, archive, store, self.progress)
            elif has_files and options.kind in MEDIA_KINDS and options.media_column != "none":
                message = f"Its table names none of its files. The columns are {list_columns(table.columns)}."
                raise FileError("table_names_no_files", f"{message} Add file_name.")
            else:
                KINDS[options.kind].read(dataset, table)
        except DataError as error:
            dataset.notes.append(error.note)


def _with_default_offered(note: Note, options: FileOptions) -> Note:
    """Where an option of the file's is at fault, finding its value unaided is one way out."""
    if note.choices or note.option not in options.changes():
        return note
    label = f"Find the {note.option.replace('_', ' ')} unaided"
    return note._replace(choices={label: {note.option: getattr(FileOptions(), note.option)}})
