"""The goals that a file suits, the best first, and the columns that each would take from it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from statistics import median

from lora_kit.io.answer_kinds import NUMBER, find_answer_kind, last_answer, parse_json
from lora_kit.io.archives import Archive
from lora_kit.io.cells import cell_text
from lora_kit.io.column_finder import ColumnFinder, fold_name
from lora_kit.io.folder_labels import find_labels
from lora_kit.io.labelled_columns import holds_answers, names_rows
from lora_kit.io.notes import DataError
from lora_kit.io.options import FileOptions, ReadOptions
from lora_kit.io.table import Table
from lora_kit.io.targets import Quantity, TargetError, find_targets
from lora_kit.io.unused_columns import holds_mostly, is_prose
from lora_kit.kinds import collections
from lora_kit.kinds.contents import holds_documents, holds_media, is_collection, is_document
from lora_kit.kinds.dataset import Dataset
from lora_kit.kinds.loading import load_rows
from lora_kit.media.columns import find_media, kind_of_file
from lora_kit.media.layouts import index_media

from ..data.cache import content_key, remembered
from ..data.packed import holds_packed_rows
from ..data.source import read_table_once, without_collector
from ..recipe.presets import PRESETS

BLOCKS, BLOCK_ROWS = (
    10,
    100,
)  # Of the sample. Neighbours stay together, as a chat may have a row for each turn.
MAX_COLUMNS = 40  # That are tried as the text or as the label.
MAX_LABEL_COLUMNS = 3
LONG_TEXT = 600  # Characters. Longer texts without labels are more often to be learned than sorted.
SHORTEST_PASSAGE = 30  # Characters. A shorter answer is not worth looking up.
LABEL_NAME = re.compile(r"labels?|category|class|intent|sentiment|tags?|topic")
QUERY_NAME = re.compile(r"q|faq|quer(y|ies)|anchor|questions?|frage|pregunta|pergunta|domanda|vraag|问题")
PASSAGE_NAME = re.compile(r"passages?|positives?|pos|documents?|doc")
FINAL_NUMBER = re.compile(r"(####|\\boxed\{)\s*-?[\d,.]+\}?\W*$")
GOAL_FOR_MEDIA = {"image": "images", "audio": "speech"}
GOAL_FOR_ANSWERS = {"tool_calls": "tools", "json": "extraction"}


@dataclass(frozen=True)
class Reading:
    goal: str
    values: Mapping[str, str] = field(default_factory=dict)  # What the goal would not find by itself.


OF_DOCUMENTS = (Reading("questions"), Reading("search"), Reading("text"))


@remembered(8, key=lambda path, options: (content_key(path), options))
def readings_of(path: Path, options: FileOptions) -> tuple[Reading, ...]:
    """Empty for a file that cannot be read, or that suits no goal."""
    try:
        with without_collector():
            found = list(_of_file(path, options))
    except DataError:
        return ()
    return tuple(each for at, each in enumerate(found) if each.goal in PRESETS and each not in found[:at])


def _of_file(path: Path, options: FileOptions) -> Iterable[Reading]:
    if holds_packed_rows(path):  # Its notebook says what they are for.
        return ()
    if is_collection(path):
        return _of_archive(Archive(path), options)
    if kind := kind_of_file(path.name):
        return [Reading(GOAL_FOR_MEDIA[kind])]
    if is_document(path):
        return OF_DOCUMENTS
    table = read_table_once(path, options, None)
    return OF_DOCUMENTS if table.prose == "paragraph" else _Sheet(_sample(table)).readings()


def _of_archive(archive: Archive, options: FileOptions) -> Iterable[Reading]:
    how = ReadOptions()
    tables, texts = collections.table_names(archive), collections.text_names(archive)
    if holds_media(archive, how):
        return [Reading(GOAL_FOR_MEDIA[index_media(archive, "")[0]])]
    if len(texts) > len(tables) and (labels := find_labels(texts)[0]):
        # Folders may as well be a manual's chapters. Labels have many plain texts each.
        are_plain = not any(map(is_document, map(Path, texts)))
        are_labels = are_plain and len(labels) >= 5 * len({str(each) for each in labels.values()})
        return (
            (Reading("classifier"), *OF_DOCUMENTS) if are_labels else (*OF_DOCUMENTS, Reading("classifier"))
        )
    if holds_documents(archive, how) and not collections.are_split(texts):
        return OF_DOCUMENTS
    if not (tables or texts):
        return ()
    table = collections.collect_tables(archive, tables or texts, options, split=True).train
    return _Sheet(_sample(table)).readings()


def _sample(table: Table) -> Table:
    count = len(table.records)
    step = max(BLOCK_ROWS, count // BLOCKS)
    return table.subset([at for start in range(0, count, step) for at in range(start, count)[:BLOCK_ROWS]])


def _columns(prompt: str = "", response: str = "") -> dict[str, str]:
    named = {"data.prompt_column": prompt, "data.response_column": response}
    return {key: column for key, column in named.items() if column}


def _argument(dataset: Dataset, *names: str) -> str:
    arguments = dataset.mapping[1] if dataset.mapping else {}
    return next((str(arguments[name]) for name in names if name in arguments), "")


class _Sheet:
    """A table is read as each goal would read it, and a reading is offered only if it gives rows."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.find = ColumnFinder(table.columns[:MAX_COLUMNS], table.sample())

    def read(self, kind: str, values: Mapping[str, str], needs_answer: bool = False) -> Dataset:
        options = {key.removeprefix("data."): value for key, value in values.items()}
        return load_rows(self.table, kind, quiet=True, needs_answer=needs_answer, **options)  # type: ignore[arg-type]

    @cached_property
    def lengths(self) -> dict[str, float]:
        """The usual length of a cell, for each column that holds words and differs from row to row."""
        columns = [name for name in self.find.columns if self.find.values(name)]
        flat = [
            name
            for name in columns
            if not holds_mostly(self.find, name, lambda cell: isinstance(cell, list | dict))
        ]
        worded = [name for name in flat if holds_answers(self.find, name, words=True)]
        return {name: median(len(cell_text(cell)) for cell in self.find.values(name)) for name in worded}

    @property
    def text_column(self) -> str:
        return max(self.lengths, key=self.lengths.__getitem__, default="")

    def repeats(self, column: str) -> bool:
        cells = list(map(cell_text, self.find.values(column)))
        return 1 < len(set(cells)) <= len(cells) / 2

    def is_about_rows(self, column: str) -> bool:
        """Such as each sender's name or address."""
        return names_rows(self.find, column) and not holds_mostly(self.find, column, _is_sentence)

    def names_passages(self) -> bool:
        names = list(map(fold_name, self.find.columns))
        return any(map(QUERY_NAME.fullmatch, names)) and any(map(PASSAGE_NAME.fullmatch, names))

    def readings(self) -> list[Reading]:
        if kind := find_media(self.table, embedded=True)[0]:
            return [Reading(GOAL_FOR_MEDIA[kind])]
        answered, values = self.answered()
        if answered.shape == "preference":
            return [Reading("preferences")]
        if self.find.usual("rejected") and self.read("pairs", {}).shape == "preference":
            return [Reading("preferences"), *[Reading("chat")] * bool(answered.rows)]
        if answered.shape == "labels":
            return [Reading("preferences", {"method": "kto"})]
        if not answered.rows and self.names_passages() and self.read("search", {}).shape == "queries":
            return [Reading("search")]  # Such as a query with a right and a wrong passage.
        labelled = list(self.labelled())
        classifiers = [reading for reading, _ in labelled]
        if not (answered.rows and answered.shape == "messages"):
            rewarded = self.read("prompts", {}, needs_answer=True) if not classifiers else None
            if rewarded and rewarded.rows and _are_numbers(row.get("answer", "") for row in rewarded.rows):
                return [Reading("maths")]
            return classifiers or self.unlabelled()
        writers = list(_for_answers(answered, values))
        if labelled and (values or _are_labels(answered, labelled[0][1])):
            return [*classifiers, *writers]
        return [*writers, *classifiers]

    def answered(self) -> tuple[Dataset, dict[str, str]]:
        """Prompts with their answers. Columns with no usual name are taken in their order."""
        dataset = self.read("auto", {}, needs_answer=True)
        if dataset.mapping and dataset.shape != "text":
            return dataset, {}
        text, names = self.text_column, [name for name in self.lengths if not self.repeats(name)]
        names = [name for name in names if name == text or not self.is_about_rows(name)]
        if len(self.find.columns) > 2:  # A name may stand beside a message, with or without its reply.
            names = [name for name in names if holds_mostly(self.find, name, _is_sentence)]
        if len(names) != 2:
            names = [text, *self.find.usual("outcome", "response", besides=[text])[:1]]
        if len(names) != 2 or not text or find_media(self.table)[0]:
            return dataset, {}
        return self.read("auto", _columns(*names), needs_answer=True), _columns(*names)

    def labelled(self) -> Iterator[tuple[Reading, Dataset]]:
        """As the classifier finds its columns, and then by each other column that could be the label."""
        found = self.read("labelled_texts", {})
        if is_found := _has_labels(found):
            yield Reading("classifier"), found
        text = (is_found and _argument(found, "prompt")) or self.text_column
        if not text or (is_found and not _argument(found, "response")):
            return
        taken = (text, _argument(found, "second"), is_found and _argument(found, "response"))
        others = [name for name in self.find.columns if name not in taken and self.repeats(name)]
        numbered = [
            name for name in others if holds_mostly(self.find, name, lambda cell: str(cell).isdecimal())
        ]
        others = [
            name for name in others if name in (*self.lengths, *numbered) and holds_answers(self.find, name)
        ]
        others.sort(key=lambda name: (not LABEL_NAME.fullmatch(fold_name(name)), name not in self.lengths))
        for name in others[: MAX_LABEL_COLUMNS - is_found]:
            if _has_labels(dataset := self.read("labelled_texts", _columns(text, name))):
                yield Reading("classifier", _columns(text, name)), dataset

    def unlabelled(self) -> list[Reading]:
        text = self.find.first("text") or self.text_column
        if text not in self.lengths or find_media(self.table)[0]:
            return []
        to_sort = Reading("classifier", _columns(prompt=text))
        is_found = self.read("auto", {}).shape == "text"
        to_learn = Reading("text", {} if is_found else {"data.format": "text", **_columns(response=text)})
        is_sheet = self.table.header_number > 0 and self.lengths[text] < LONG_TEXT
        return [to_sort, to_learn] if is_sheet else [to_learn, to_sort]


def _is_sentence(cell: object) -> bool:
    return is_prose(cell) or len(str(cell).split()) >= 4


def _are_numbers(answers: Iterable[str]) -> bool:
    return all(re.fullmatch(NUMBER, answer) for answer in answers)


def _has_labels(dataset: Dataset) -> bool:
    """Numbers, or short answers that recur or whose column is named as labels are."""
    rows = [row for row in dataset.rows if dataset.shape == "classes" and row["messages"][-1]["content"]]
    if not rows or any(isinstance(parse_json(last_answer(row)), dict) for row in rows[:20]):
        return False
    try:
        targets = find_targets(rows)
    except TargetError:
        return False
    if isinstance(targets, Quantity) or LABEL_NAME.fullmatch(fold_name(_argument(dataset, "response"))):
        return True
    recurring = sum(count for label, count in targets.counts.items() if count > 1 and len(label) <= 60)
    return recurring >= 0.8 * targets.counts.total()


def _are_labels(answered: Dataset, labelled: Dataset) -> bool:
    """Whether the answers are those labels, in rows that a classifier reads whole."""
    if any("tools" in row or len(row["messages"]) > 3 for row in answered.rows):
        return False
    column = _argument(answered, "response", "column")
    if column != _argument(labelled, "response", "chat"):  # A guess at the answers yields to sound labels.
        return any(note.code == "columns_guessed" for note in answered.notes)
    is_sum = find_answer_kind(answered.rows) == "numbers" and "answer" in fold_name(column)
    return not is_sum


def _for_answers(dataset: Dataset, values: Mapping[str, str]) -> Iterator[Reading]:
    kind, answers = find_answer_kind(dataset.rows), list(map(last_answer, dataset.rows))
    prompt, response = _argument(dataset, "prompt"), _argument(dataset, "response")
    is_pair = bool(dataset.mapping and dataset.mapping[0] == "from_columns")
    is_worked = sum(bool(FINAL_NUMBER.search(answer)) for answer in answers) >= 0.9 * len(answers)
    can_search = is_pair and kind not in GOAL_FOR_ANSWERS and median(map(len, answers)) >= SHORTEST_PASSAGE
    search = Reading("search", _columns(prompt, response))
    if kind in GOAL_FOR_ANSWERS:
        yield Reading(GOAL_FOR_ANSWERS[kind], values)
    elif is_worked:
        yield Reading("maths", values)
    elif can_search and (
        QUERY_NAME.fullmatch(fold_name(prompt)) or PASSAGE_NAME.fullmatch(fold_name(response))
    ):
        yield search
    yield Reading("chat", values)
    if kind == "numbers":
        yield Reading("maths", values)
    if can_search and not is_worked:
        yield search
