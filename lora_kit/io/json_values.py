"""The values in JSON text, with their lines. Comments and trailing commas are allowed."""

import json
import re
from collections.abc import Iterator
from itertools import chain

from .table import FileError, Table
from .types import Record

MAX_NESTING = 100
UNREAD_COLUMN = "unreadable_text"


class SpelledNumber(float):
    """A JSON number that prints as it was written: 3.50, not 3.5."""

    spelling: str

    def __str__(self) -> str:
        return self.spelling


def parse_spelled_number(spelling: str) -> float:
    if repr(plain := float(spelling)) == spelling:
        return plain
    number = SpelledNumber(spelling)
    number.spelling = spelling
    return number


def scan_json(text: str, table: Table) -> Iterator[tuple[int, object]]:
    """Each item of an array, or each of a run of values, with its line. A broken one costs only itself."""
    decode = json.JSONDecoder(parse_float=parse_spelled_number, strict=False).raw_decode
    gap = re.compile(r"(?:[\s,\ufeff\x1e]+|//[^\n]*)*")
    # [{"role": "user", ...}] is one conversation, not an array of rows.
    chat = re.compile(r'\[\s*\{\s*("content": *"(\\.|[^"\\])*+",\s*)?"(role|from)": *"(system|user|human)"')
    at = counted = retries = 0
    line, in_array = 1, False
    while (skipped := gap.match(text, at)) and (at := skipped.end()) < len(text):
        if text[at] == "]" if in_array else text[at] == "[" and not chat.match(text, at):
            at, in_array = at + 1, not in_array
            continue
        line, counted = line + text.count("\n", counted, at), at
        end, piece = 0, ""
        # An error counts lines from the start of the text, so after many, each value is cut out first.
        if retries < 20:
            try:
                value, end = decode(text, at)
            except (ValueError, RecursionError):
                retries += 1
        try:
            if not end:
                piece = text[at : next_json_value(text, at, in_array)]
                mended = blank_json_slips(piece)
                value, length = decode(mended)
                end = at + length
                if len(piece) - length > 100_000:  # Many values share the line: mend them all at once.
                    text, retries = text[:at] + mended + text[at + len(piece) :], 0
            if text.count("[", at, end) + text.count("{", at, end) > MAX_NESTING:
                check_nesting(value)
            yield line, value
        except RecursionError:
            reason = f"it is nested more than {MAX_NESTING} deep, the limit"
            table.reject(line, reason, salvage_json(piece or text[at:end]))
        except ValueError as error:
            where = getattr(error, "pos", 0)
            fault = re.sub(r"( starting)? at$", "", getattr(error, "msg", "a number is too long"))
            number = line + piece.rstrip().count("\n", 0, where)
            if in_array and re.search(r"\}, *\{", piece[where:]) and "\n" not in text[at:].rstrip():
                column = at + where - text.rfind("\n", 0, at + where)
                message = f"At line {number}, column {column}, it is not valid JSON ({fault}). Fix it there."
                raise FileError("invalid_json", message) from None
            table.reject(number, f"it is not valid JSON ({fault})", salvage_json(piece))
        at = end or at + len(piece)
    if in_array and not table.broken:
        table.note("json_cut_short", "The closing ] is missing, so the file may have been cut short.")


def salvage_json(piece: str) -> Record:
    """A broken object's text, and the plain values that it opens with, such as its id."""
    pair = r'\s*"([^"\\]+)"\s*:\s*(?:"([^"\\]*)"|([-+.\w]+))\s*(?:[,}]|\Z)'
    opening = re.match(rf"\{{(?:{pair})*", piece)
    values = re.findall(pair, opening[0] if opening else "")
    return {key: text or word for key, text, word in values} | {UNREAD_COLUMN: piece.strip()}


def blank_json_slips(piece: str) -> str:
    """Comments and a comma before a closing bracket become spaces, so that positions stay."""
    if "//" not in piece and not re.search(r",\s*[}\]]", piece):
        return piece
    slip = r'("(?:\\.|[^"\\]+)*+"?)|,(?=\s*[}\]])|//[^\n]*'
    return re.sub(slip, lambda match: match[1] or " " * len(match[0]), piece)


def next_json_value(text: str, at: int, in_array: bool) -> int:
    """Where the next line that can start a value begins: one that is indented no deeper than this one."""
    before = text[max(0, at - 100) : at].rpartition("\n")[2]
    depth = len(before) - len(before.lstrip())
    start = r"[{\[]" if in_array else r"[^\s}\]]"
    match = re.compile(rf"\n[ \t]{{0,{depth + before.count('[')}}}{start}").search(text, at)
    return match.start() if match else len(text)


def check_nesting(value: object) -> None:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_NESTING):
        inside = chain.from_iterable(item.values() if isinstance(item, dict) else item for item in level)
        if not (level := [item for item in inside if isinstance(item, dict | list)]):
            return
    raise RecursionError
