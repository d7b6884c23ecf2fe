"""A table with one message a row, as databases and help desks export chats."""

from bisect import bisect_left
from itertools import chain

from .cells import cell_text
from .column_finder import ColumnFinder
from .messages import ROLE_NAMES
from .options import ReadOptions
from .table import ErrorCell, Table
from .types import Record

DESK_ROLES = {"customer": "user", "client": "user", "visitor": "user", "agent": "assistant"}


def join_message_rows(table: Table, options: ReadOptions) -> Table:
    """A record for each conversation, where the table has columns for the conversation, the role and the text."""
    find = ColumnFinder(table.columns, table.records[:200])
    chat, role, text = find.first("chat_id"), find.first("role"), find.first("message")
    chosen = any(options.columns.values()) or options.format == "text"
    if chosen or table.is_partial or not (chat and role and text):
        return table
    known = [speaker_of(record, role) in ROLE_NAMES for record in find.sample]
    alone = len(set(map(cell_text, find.values(chat)))) == len(find.sample)  # It numbers the rows.
    if 2 * sum(known) <= len(known) or find.usual("parent", "response") or (alone and chat.lower() == "id"):
        return table

    joined, order = table.emptied(), find.first("position")
    broken = sorted(chain.from_iterable(table.broken.values()))
    joined.columns = [column for column in table.columns if column not in (chat, role, text, order)]
    for places in group_by_chat(table.records, chat):
        first, last = table.numbers[places[0]], table.numbers[places[-1]]
        rows = [table.records[at] for at in places]
        if all(cell_text(row.get(order)).isdecimal() for row in rows):
            rows.sort(key=lambda row: int(cell_text(row[order])))
        has_hole = len(places) > places[-1] - places[0] and bisect_left(broken, first) < bisect_left(
            broken, last
        )
        if has_hole or any(isinstance(row.get(text), ErrorCell) for row in rows):
            joined.reject(first, "one of the conversation's messages cannot be read")
            continue
        turns = [row | {"role": speaker_of(row, role), "content": row.get(text)} for row in rows]
        joined.add(first, {column: rows[0].get(column) for column in joined.columns} | {"messages": turns})
    joined.columns = list(dict.fromkeys([*joined.columns, "messages"]))
    joined.note(
        "messages_joined",
        f"Each row is one message. Those with the same {chat!r} were joined, "
        f"{f'in the order of {order!r}' if order else 'from top to bottom'}.",
    )
    return joined


def speaker_of(record: Record, column: str) -> str:
    speaker = cell_text(record.get(column)).strip().lower()
    return DESK_ROLES.get(speaker, speaker)


def group_by_chat(records: list[Record], column: str) -> list[list[int]]:
    """The places of each conversation's rows. A sheet may name the conversation in its first row only."""
    groups: dict[str, list[int]] = {}
    name = ""
    for at, record in enumerate(records):
        name = cell_text(record.get(column)).strip() or name
        groups.setdefault(name, []).append(at)
    return list(groups.values())
