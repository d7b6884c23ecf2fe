"""The file that the trained model is to answer: each of its rows, asked as the training rows were."""

from collections.abc import Callable

from .cells import cell_text, parse_nested
from .collection import FOLDER
from .column_finder import ColumnFinder, ShapeError
from .grid import EMPTY_ROW, HEADER_AGAIN
from .messages import to_tools
from .options import ReadOptions
from .paths import named_columns
from .recognition import recognise_shape
from .rewriting import with_paths
from .shapes import row_function
from .stored_values import FormattedCell, stored_text, stored_value
from .table import ErrorCell, Table, without_error_cells
from .types import NewRow, Record, Row, RowMapping

PROMPT_ARGUMENTS = ("prompt", "second", "instruction", "context", "template")
MAX_PARAGRAPH_LINES = 8  # On average.
ANSWER_STAND_IN = "\0answer"  # A column that no file has.
Ask = Callable[[Record], Row]  # Gives a row with a prompt, or raises ValueError with why there is none.
NumberedRow = tuple[int, NewRow]


def rows_to_answer(table: Table, trained: RowMapping | None, options: ReadOptions) -> list[NumberedRow]:
    """`trained` and `options` read the training rows. Raises ShapeError if no prompt can be made."""
    options = ReadOptions(prompt_column=options.prompt_column, prompt_template=options.prompt_template)
    followed = with_paths(table, options.columns)
    if trained and trained[1].keys() & {"response", "flags"}:
        ask = ask_like_training(trained, followed)
    else:
        ask = ask_by_usual_names(followed, options)
    return in_file_order(table, [to_new_row(record, table, ask) for record in followed.records])


def by_lines(table: Table) -> Table:
    """In a list with a few blank lines, what stands between them is no paragraph."""
    texts = [str(record["text"]) for record in table.records] if table.prose == "paragraph" else []
    if not texts or sum(text.count("\n") for text in texts) < MAX_PARAGRAPH_LINES * len(texts):
        return table
    lines = Table(["text"], prose="line")
    for start, text in zip(table.numbers, texts, strict=True):
        for number, line in enumerate(text.split("\n"), start):
            lines.add(number, {"text": line})
    lines.notes = [note for note in table.notes if note.code != "read_as_text"]
    return lines


def only_text_column(table: Table) -> str:
    """That of plain text, or the one beside an index that pandas left without a name."""
    find = ColumnFinder(table.columns, table.sample())
    find.ignore_index(besides=())
    return "text" if table.prose else "0" if find.columns == ["0"] else ""


def to_new_row(record: Record, table: Table, ask: Ask, shown: Record | None = None) -> NewRow:
    """The cells of `shown` are written to the answers in place of the record's."""
    row = with_cells({name: record.get(name) for name in table.columns} | (shown or {}), table)
    try:
        asked = ask(record)
    except ValueError as reason:
        return row | {"note": f"Not answered: {reason}."}
    row["messages"] = asked["prompt"]
    if "tools" in asked:
        row["tools"] = asked["tools"]
    return row


def with_cells(record: Record, table: Table) -> NewRow:
    cells = {as_whole_text(name): as_whole_text(cell) for name, cell in record.items()}
    row: NewRow = {"cells": cells, "messages": [], "note": ""}
    if table.is_workbook:
        typed = ErrorCell | FormattedCell
        row["stored"] = {name: stored_value(cell) for name, cell in record.items() if isinstance(cell, typed)}
    return row


def as_whole_text(cell: object) -> str:
    """A damaged character becomes a question mark."""
    if isinstance(cell, FormattedCell):
        return stored_text(cell)
    text = cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else cell_text(cell)
    return text.encode(errors="replace").decode()


def in_file_order(table: Table, rows: list[NewRow]) -> list[NumberedRow]:
    """The rows of the table's records, and between them one for each line that could not be read."""
    numbered = list(zip(table.numbers, rows, strict=True))
    placeholders = {reason: table.skipped.get(reason, []) for reason in (EMPTY_ROW, HEADER_AGAIN)}
    for reason, numbers in (table.broken | placeholders).items():
        for number in numbers:
            if number > table.header_number:
                record = dict.fromkeys(table.columns) | table.unread.get(number, {})
                record.pop(FOLDER, None)
                numbered.append((number, with_cells(record, table) | {"note": f"Not answered: {reason}."}))
    return sorted(numbered, key=lambda pair: pair[0])


def ask_like_training(trained: RowMapping, table: Table) -> Ask:
    """The training rows' own reader, given a stand-in for the answer."""
    (function, arguments), columns = trained, table.columns
    needed = named_columns({name: arguments.get(name) for name in PROMPT_ARGUMENTS})
    present = {column.strip().casefold(): column for column in columns}
    found = {name: name if name in columns else present.get(name.strip().casefold()) for name in needed}
    if len(found) == 1 and (only := only_text_column(table)):
        found = dict.fromkeys(found, only)
    if missing := [repr(name) for name, column in found.items() if column is None]:
        raise ShapeError(
            "prompt_columns_missing",
            f"It lacks {' and '.join(missing)}, which the training rows' prompt is made from. "
            f"Its columns are {', '.join(map(repr, columns[:20]))}. Name them as the training file does.",
        )
    convert = row_function((function, {**arguments, "response": ANSWER_STAND_IN}))

    def ask(record: Record) -> Row:
        named = {name: record.get(column or name) for name, column in found.items()}
        without_error_cells(named, list(named))
        row = convert({**record, **named, ANSWER_STAND_IN: "answer"})
        return row | {"prompt": row["messages"][:-1]}

    return ask


def ask_by_usual_names(table: Table, options: ReadOptions) -> Ask:
    """After training on conversations, or on rows that the app has not seen: a column of prompts or of chats."""
    if only := only_text_column(table):
        options = ReadOptions(prompt_column=only)
    try:
        function, found = recognise_shape(
            ColumnFinder(table.columns, table.records[:200]), options, ["prompts"]
        )
    except ShapeError:
        names = ", ".join(map(repr, table.columns[:20]))
        wanted = repr(options.prompt_template or options.prompt_column or "prompt")
        message = f"Its columns, {names}, do not give the prompt. That needs {wanted}."
        raise ShapeError("prompt_columns_missing", message) from None
    arguments = dict(found)
    tools_column = str(arguments.pop("tools_column", ""))
    convert = row_function((function, arguments))

    def ask(record: Record) -> Row:
        tools = parse_nested(record.get(tools_column), "the tools")
        return convert(record) | ({"tools": to_tools(tools)} if tools else {})

    return ask
