"""From the data options to a Source: a file, a Hub data set, or a path that only the notebook opens."""

import gc
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from lora_kit.io.files import read_table
from lora_kit.io.options import FileOptions, ReadOptions
from lora_kit.io.table import Progress, Table
from lora_kit.kinds.contents import PLAIN_NAME, is_document_name
from lora_kit.kinds.documents import expect_passages
from lora_kit.kinds.known import KINDS
from lora_kit.kinds.labelled_texts import LABELLED_TEXTS
from lora_kit.kinds.loading import load_rows, name_of
from lora_kit.kinds.media import MEDIA_KINDS
from lora_kit.media.columns import WITHOUT_ANSWERS, kind_of_file

from ..recipe import DataOptions
from ..recipe.presets import SAMPLES
from .cache import content_key, forget_all, remembered
from .hub import load_hub_source, parse_hub_address
from .media import new_store
from .packed import holds_packed_rows, load_packed
from .records import CHATS_OR_TEXT, DataNeeds, Source, read_options

FILE_ENDING = re.compile(
    r"(?i)\.(csv|tsv|tab|txt|md|markdown|pdf|docx?|html?|json|jsonl|ndjson|xls[xm]?|ods|parquet|gz|zip)$"
)
MAX_CACHED_BYTES = 100_000_000  # A larger file is read again when its columns are chosen anew.
OUT_OF_MEMORY = (
    "There is not enough memory for this data. Use a part of the file, or a machine with more memory."
)


def load_source(
    data: DataOptions,
    needs: DataNeeds = CHATS_OR_TEXT,
    *,
    evaluation: bool = False,
    progress: Progress | None = None,
) -> Source:
    """The training data, or the evaluation data. Whatever is wrong with it is in `problems`."""
    place, options = data.eval_source if evaluation else data.source, read_options(data, needs, evaluation)
    if data.read_in_notebook:
        return _private(place, options)
    path = local_path(place)
    if place in SAMPLES and not path.exists():  # A goal names its sample without a folder.
        path = SAMPLES[place]
    if place and os.path.exists(path):  # noqa: PTH110 (Path.exists raises for a very long name)
        if options.kind in MEDIA_KINDS:  # Decoding is slow, so only the rows that will be used are read.
            wanted = data.max_rows if isinstance(data.max_rows, int) else None
            limit = needs.evaluation_rows if evaluation else wanted
            tested = 0 if data.eval_source else needs.evaluation_rows
            options = replace(options, max_rows=limit, max_test_rows=tested, seed=data.seed)
        return _load_file(path, options, progress)
    if address := parse_hub_address(place, bare_id=not FILE_ENDING.search(place)):
        return load_hub_source(address, data, options)
    return _missing(place, options)


def local_path(place: str) -> Path:
    return Path(os.path.expanduser(place))  # noqa: PTH111 (Path.expanduser raises for an unknown user)


@remembered(6, key=lambda path, options, _: (content_key(path), options))
def _load_file(path: Path, options: ReadOptions, progress: Progress | None) -> Source:
    source = Source(name_of(path), options)
    if path.is_file() and (kind := kind_of_file(path.name)):
        message = (
            f"It is one {kind} file, and training takes many, in a zip or a folder. {WITHOUT_ANSWERS[kind]}"
        )
        source.note("one_media_file", message, level="error")
        return source
    with without_collector(), suppress(MemoryError):
        if holds_packed_rows(path):
            return source.with_rows_of(load_packed(path, options))
        stores = None if path in SAMPLES.values() else new_store  # A sample has no metadata to lose.
        dataset = load_rows(
            path, media=stores, quiet=True, progress=progress, read_table=read_table_once, **vars(options)
        )
        return source.with_rows_of(dataset)
    forget_all()
    source.note("out_of_memory", OUT_OF_MEMORY, level="error")
    return source


_read_small_table = remembered(4, key=lambda path, options, _: (content_key(path), options))(read_table)


def read_table_once(path: Path, options: FileOptions, progress: Progress | None) -> Table:
    is_small = path.is_file() and path.stat().st_size <= MAX_CACHED_BYTES
    return _read_small_table(path, options, progress) if is_small else read_table(path, options, progress)


@contextmanager
def without_collector() -> Iterator[None]:
    """Rows hold no cycles, and looking for some again and again takes as long as reading them."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@remembered(16)
def _private(place: str, options: ReadOptions) -> Source:
    source = Source(place, options, kind="private")
    if "://" in place or parse_hub_address(place, bare_id=not FILE_ENDING.search(place)):
        message = (
            "This is not a file's path. Give one such as /content/drive/MyDrive/rows.csv, "
            "or turn data.read_in_notebook off."
        )
        source.note(
            "not_a_path",
            message,
            level="error",
            choices={"Turn off Private file": {"read_in_notebook": False}},
        )
        return source
    if KINDS[options.kind].takes_documents:
        # A text file or a zip may hold a table, so there the recipe says.
        ending = Path(place).suffix.lower()
        is_asked = options.wants_passages and (ending == ".zip" or PLAIN_NAME.search(place))
        if not ending or is_document_name(place) or is_asked:
            expect_passages(source)
        elif PLAIN_NAME.search(place):
            source.options = replace(options, wants_passages=False)
        source.may_hold_documents = bool(source.passage_tokens) or ending == ".zip"
    elif options.kind == LABELLED_TEXTS.name:  # A folder for each label may hold documents.
        source.may_hold_documents = Path(place).suffix.lower() in ("", ".zip")
    source.note(
        "private_file", "Only the notebook opens this file, so its rows and lengths were not checked."
    )
    return source


@remembered(16)
def _missing(place: str, options: ReadOptions) -> Source:
    source = Source(place, options)
    if "://" in place:
        message = "Of web addresses, only a Hub data set's page can be used. Download the file and give that."
        source.note("web_address", message, level="error")
    elif FILE_ENDING.search(place) or re.search(r"^[/~.]|\\|/.*/", place):
        message = (
            "There is no such file. Check the path. If only the notebook has it, set data.read_in_notebook."
        )
        source.note("no_such_file", message, level="error")
    else:
        source.note(
            "unknown_source",
            "This is neither a file nor a Hub id, which has the form owner/name.",
            level="error",
        )
    return source
