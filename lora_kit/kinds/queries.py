"""Rows for search: a query with its passage, or passages alone."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from ..documents.pairs import with_sources
from ..io.cells import cell_text, parse_nested
from ..io.column_finder import USUAL_COLUMNS, ColumnFinder, ShapeError, fold_name, list_columns
from ..io.notes import Note
from ..io.options import ReadOptions
from ..io.recognition import spell_template
from ..io.rewriting import with_paths
from ..io.rows import first_prompt
from ..io.shapes import row_function
from ..io.table import Table
from ..io.types import Record, Row, RowMapping
from ..io.unused_columns import note_unused
from .checks import check_garbled, check_repeats
from .dataset import Dataset
from .kind import Kind

# The likeliest come first.
QUERY_NAMES = f"query queries anchor {USUAL_COLUMNS['prompt']} sentence1 text1 input title"
PASSAGE_NAMES = (
    f"passage passages positive positives pos source_text context chosen {USUAL_COLUMNS['response']} "
    f"sentence2 text2 {USUAL_COLUMNS['text']}"
)
WRONG_NAME = re.compile(r"((hard)?neg(ative)?s?|negativepassages?|wrong(passage|answer)?s?|rejected)\d*")
SCORE_NAMES = "score relevance similarity label"
EMPTY_SIDE = {"the prompt is empty": "the query is empty", "the answer is empty": "the passage is empty"}


def named_like(find: ColumnFinder, names: str, besides: list[str]) -> str:
    columns = {fold_name(column): column for column in find.columns if column not in besides}
    found = [columns[name] for name in map(fold_name, names.split()) if name in columns]
    return next(filter(find.values, found), "".join(found[:1]))


def wrong_columns(find: ColumnFinder) -> list[str]:
    return [column for column in find.columns if WRONG_NAME.fullmatch(fold_name(column))]


def as_score(cell: object) -> float:
    text = cell_text(cell).strip().lower().replace(",", ".")
    with suppress(ValueError):
        if math.isfinite(score := float({"true": "1", "yes": "1", "false": "0", "no": "0"}.get(text, text))):
            return score
    raise ValueError("the score is not a number")


def score_column(find: ColumnFinder, used: list[str]) -> str:
    """A column named label more often holds a topic, so it counts only if it says yes or no."""
    column, scores = named_like(find, SCORE_NAMES, used), []
    for value in (values := find.values(column)):
        with suppress(ValueError):
            scores.append(as_score(value))
    is_topic = fold_name(column) == "label" and not set(scores) <= {0, 1}
    return column if 2 * len(scores) > len(values) and not is_topic else ""


def listed_texts(cell: object) -> list[str]:
    """A cell's one text, or those of its list. A CSV file holds a list as text."""
    with suppress(ValueError):
        if re.match(r"""\s*\[\s*["'\]]""", cell_text(cell)):
            cell = parse_nested(cell, "the passages")
    texts = map(cell_text, cell if isinstance(cell, list) else [cell])
    return [text for text in texts if text.strip()]


def one_passage_a_row(table: Table, column: str) -> Table:
    records, numbers = [], []
    for number, record in zip(table.numbers, table.records, strict=True):
        cell = record.get(column)
        passages = (listed_texts(cell) or [""]) if cell_text(cell).startswith("[") else [cell]
        records += [record | {column: passage} for passage in passages]
        numbers += [number] * len(passages)
    return replace(table, records=records, numbers=numbers)


def with_place(row: Row, record: Record, used: list[str]) -> Row:
    """With the document and the section that the record names."""
    if "document" not in used and (document := cell_text(record.get("document"))):
        row["document"] = document
    if "section" not in used and (section := cell_text(record.get("section"))):
        row["section"] = section
    return row


class Queries(Kind):
    """A row is a chat of one exchange: the query, and its passage. It may have `negatives` or a `score`."""

    def recognise(self, find: ColumnFinder, options: ReadOptions) -> RowMapping:
        def chosen(option: str) -> str:
            name = getattr(options, option)
            is_absent = fold_name(name) not in map(fold_name, find.columns)
            return (
                "" if not name or (is_absent and option in options.inherited) else find.spelled(name, option)
            )

        query, passage = chosen("prompt_column"), chosen("response_column")
        template, named = spell_template(find, options.prompt_template, passage)
        find.ignore_index(besides=[query, passage, *named])
        if not (query or passage or template) and find.holds_chats(chat := find.first("chat")):
            return "from_messages", {"column": chat}
        query = "" if template else query or named_like(find, QUERY_NAMES, [passage])
        passage = passage or named_like(find, PASSAGE_NAMES, [query, *named])
        others = [column for column in find.columns if column not in (query, passage, *named)]
        if len(others) == (missing := [query or template, passage].count("")) > 0:
            query, passage = query or ("" if template else others[0]), passage or others[-1]
            asked = query or template
            find.note(
                "columns_assumed", f"{asked!r} is taken for the query, and {passage!r} for its passage."
            )
        elif missing:
            side, option = ("passage", "response_column") if query or template else ("query", "prompt_column")
            message = (
                f"No column has a usual name for the {side}. Set data.{option} from these: "
                f"{list_columns(find.columns)}. To have queries written for passages, give those as documents."
            )
            choices = {f"Take the {side} from {column}": {option: column} for column in others}
            raise ShapeError("column_not_found", message, option, choices)
        if query == passage:
            message = f"{query!r} is both query and passage. Change one of the two."
            raise ShapeError("same_column_twice", message, "response_column")
        if template:
            return "from_template", {"template": template, "response": passage}
        return "from_columns", {"prompt": query, "response": passage}

    def read(self, dataset: Dataset, table: Table) -> None:
        table = with_paths(table, dataset.options.columns)
        dataset.describe_table(table)
        find = ColumnFinder(table.columns, table.sample())
        try:
            function, arguments = dataset.mapping = self.recognise(find, dataset.options)
        except ShapeError as error:
            dataset.notes.append(error.note)
            dataset.add_rows(table, None)
            return
        used = [str(column) for column in arguments.values()]
        wrong, score = (
            [column for column in wrong_columns(find) if column not in used],
            score_column(find, used),
        )
        if "written_by" not in find.columns:
            note_unused(find, function, [*used, *wrong, score, "document", "section"], arguments)
        if score:
            message = f"A passage answers its query if {score!r} is in the upper half of its range."
            find.note("scores_read", f"{message} The others are trained as wrong passages.")
        to_chat = row_function(dataset.mapping)

        def to_row(record: Record) -> Row:
            try:
                chat = to_chat(record)
            except ValueError as reason:
                raise ValueError(EMPTY_SIDE.get(str(reason), reason)) from None
            row: Row = {"messages": [{"role": "user", "content": first_prompt(chat)}, chat["messages"][-1]]}
            if "written_by" in record:
                row = with_sources(row, {"written_by": record["written_by"]})
            if negatives := [text for column in wrong for text in listed_texts(record.get(column))]:
                row["negatives"] = negatives
            if score:
                row["score"] = as_score(record.get(score))
            return with_place(row, record, used)

        dataset.shape, dataset.notes = "queries", dataset.notes + find.notes
        dataset.add_rows(one_passage_a_row(table, used[-1]) if "response" in arguments else table, to_row)

    def check(self, dataset: Dataset) -> Iterator[Note]:
        yield from check_repeats(dataset)
        yield from check_garbled(dataset)

    def headings(self, row: Row) -> list[str]:
        return ["Query", "Passage"] if "messages" in row else []


class Corpus(Kind):
    """Passages to search among: documents, or a table with one in each row."""

    def recognise(self, find: ColumnFinder, options: ReadOptions) -> RowMapping:
        find.ignore_index(besides=())
        only = find.columns[0] if len(find.columns) == 1 else ""
        if not (column := named_like(find, PASSAGE_NAMES, []) or only):
            message = f"Name the column of passages passage or text. It has {list_columns(find.columns)}."
            raise ShapeError("column_not_found", message)
        return "from_text", {"column": column}

    def reader(self, mapping: RowMapping) -> Callable[[Record], Row]:
        to_row = super().reader(mapping)
        return lambda record: with_place(to_row(record), record, [str(mapping[1]["column"])])

    def check(self, dataset: Dataset) -> Iterator[Note]:
        return check_garbled(dataset)


QUERIES = Queries("search", ("queries", "passages"), may_have_labels=False)
CORPUS = Corpus("corpus", ("text", "passages"), may_have_labels=False)
