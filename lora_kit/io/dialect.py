"""What a dialect is, and the steps that several dialects share."""

from collections.abc import Callable
from typing import NamedTuple

from .types import Record


class Dialect(NamedTuple):
    """`read` rewrites a record as the plain records that it stands for, and leaves any other as it is."""

    read: Callable[[Record], list[Record]]
    note: str = ""  # What it assumes, if anything.
    option: str = "source"  # The one that overrules that.
    order: int = 0  # Those that uncover a record for the others come first.
    fits: Callable[[list[Record]], bool] | None = None  # Of a sample. Without it, one changed record decides.
    is_annotation: bool = False  # The export of a labelling tool, which may be about images or audio too.


def objects_in(value: object) -> list[Record]:
    """The value if it is a list of objects, and otherwise an empty list."""
    return value if isinstance(value, list) and {*map(type, value)} == {dict} else []


def object_in(value: object) -> Record:
    return value if isinstance(value, dict) else {}


def without_keys(record: Record, *keys: str) -> Record:
    return {key: value for key, value in record.items() if key not in keys}


def rewrite_turns(record: Record, rewrite: Callable[[Record], list[Record]]) -> Record:
    """Each turn is rewritten, in whichever columns hold turns."""
    changed = dict(record)
    for column, cell in record.items():
        turns = [cell] if isinstance(cell, dict) and "role" in cell else objects_in(cell)
        rewritten = [new for turn in turns for new in rewrite(turn)]
        if rewritten != turns:
            changed[column] = join_answer_pieces(rewritten)
    return changed


def join_answer_pieces(turns: list[Record]) -> list[Record]:
    """Some tools give an answer's reasoning, its text and each of its calls a turn of their own."""
    joined: list[Record] = []
    for turn in turns:
        last = joined[-1] if joined else {}
        only_reasons = not last.get("content") and not last.get("tool_calls")
        only_calls = turn.get("tool_calls") and not turn.get("content") and not turn.get("reasoning_content")
        if last.get("role") == turn.get("role") == "assistant" and (only_reasons or only_calls):
            joined[-1] = add_piece(last, turn)
        else:
            joined.append(turn)
    return joined


def add_piece(turn: Record, piece: Record) -> Record:
    """Calls and reasoning add up. Any other field is set."""
    whole = turn | piece
    if calls := objects_in(turn.get("tool_calls")) + objects_in(piece.get("tool_calls")):
        whole["tool_calls"] = calls
    thoughts = [str(each["reasoning_content"]) for each in (turn, piece) if each.get("reasoning_content")]
    if thoughts:
        whole["reasoning_content"] = "\n\n".join(thoughts)
    return whole


def rewrite_parts(turn: Record, key: str, read_part: Callable[[Record], Record | None]) -> list[Record]:
    """`read_part` gives a text part, a tool's message, fields of this turn, or None to leave the part alone."""
    given = turn.get(key)
    if isinstance(given, str) or not turn.get("role"):
        return [turn]
    parts = [given] if isinstance(given, dict) else objects_in(given)
    pieces = list(map(read_part, parts))
    if not any(pieces):
        return [turn]
    rest, content, results = without_keys(turn, key), [], []
    for part, piece in zip(parts, pieces, strict=True):
        if not piece or "text" in piece:
            content.append(piece or part)
        elif "role" in piece:
            results.append(piece)
        else:
            rest = add_piece(rest, piece)
    only_results = results and not content and "tool_calls" not in rest
    return results if only_results else [*results, rest | {"content": content}]


def join_system_parts(record: Record, column: str) -> Record:
    """A system prompt that is given as text parts becomes text."""
    cell = record.get(column)
    parts = cell.get("parts", cell) if isinstance(cell, dict) else cell
    parts = [parts] if isinstance(parts, dict) else parts if isinstance(parts, list) else []
    texts = [part.get("text") if isinstance(part, dict) else part for part in parts]
    if not texts or not all(isinstance(text, str) for text in texts):
        return record
    return record | {column: "\n\n".join(map(str, texts))}
