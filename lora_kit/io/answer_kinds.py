"""What kind of answer the rows teach. It decides the defaults, the hold-out and the metrics."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

from .types import Row

AnswerKind = Literal[
    "labels", "json", "numbers", "tool_calls", "short_text", "long_text", "plain_text", "transcripts", "facts"
]

SHORT_CHARACTERS = 200
LABEL_CHARACTERS = 100
NUMBER = r"[-+]?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?:[eE][-+]?\d{1,2}\b)?"
JSON_STRING = r'"([^"\\\x00-\x1f]|\\["\\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'
SQL = r"(?is)\s*(select\b.+\bfrom|insert\s+into|update\s+\S+\s+set|delete\s+from|create\s+table)\b"
CODE = r"\w\(|\w_\w|[={}<>|\\^`]|\$[A-Za-z({]|(^| )--?[A-Za-z]"
MAX_FORMAL_WORDS = 50  # A language of commands has no more than this, where prose keeps bringing new ones.


def up_to_answer(row: Row) -> Row:
    """The row up to the turn that is asked for: its last tool call, or else its last answer."""
    turns = [at for at, message in enumerate(row["messages"]) if message["role"] == "assistant"]
    calls = [at for at in turns if row["messages"][at].get("tool_calls")]
    return {**row, "messages": row["messages"][: (calls or turns)[-1] + 1]}


def question_of(row: Row) -> str:
    return "\n\n".join(turn["content"] for turn in up_to_answer(row)["messages"] if turn["role"] == "user")


def after_thinking(text: str) -> str:
    """What follows a model's thinking, or the heading of its channel."""
    return re.split(r"</think>|<\|message\|>|<channel\|>", text)[-1].strip()


def last_answer(row: Row) -> str:
    return after_thinking(up_to_answer(row)["messages"][-1]["content"])


def parse_json(text: str) -> object:
    """An object or a list, in a code fence or not. None for anything else."""
    try:
        value = json.loads(re.sub(r"\A```(json)?|```\Z", "", text.strip()))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict | list) else None


def json_leaves(value: object) -> Iterator[object]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from json_leaves(item)
    else:
        yield value


def find_answer_kind(rows: Sequence[Row]) -> AnswerKind:
    """What the rows' answers are: labels, JSON, numbers, tool calls, or short, long or plain text."""
    if "text" in rows[0]:
        return "plain_text"
    rows = rows[:: len(rows) // 5000 + 1]
    if sum("tool_calls" in up_to_answer(row)["messages"][-1] for row in rows) >= 0.1 * len(rows):
        return "tool_calls"
    answers = [last_answer(row) for row in rows]
    counts, most = Counter(answers), 0.9 * len(answers)
    if sum(parse_json(answer) is not None for answer in answers) >= most:
        return "json"
    numbers = sum(bool(re.fullmatch(f"[$€£¥]?{NUMBER} ?%?", answer)) for answer in answers) >= most
    # The share of answers that occur once estimates how often a new row would need a new one.
    closed = sum(count for count in counts.values() if count > 1) >= most and len(counts) > 1
    short = sum(len(answer) <= LABEL_CHARACTERS for answer in answers) >= 0.99 * len(answers)
    if closed and short and not (numbers and len(counts) > 12 and not are_class_numbers(counts)):
        return "labels"
    if numbers:
        return "numbers"
    return "short_text" if sum(len(answer) <= SHORT_CHARACTERS for answer in answers) >= most else "long_text"


def is_exact_text(rows: Sequence[Row]) -> bool:
    """Whether the answers are code, queries or commands, in which one wrong token makes the whole wrong."""
    answers = [last_answer(row) for row in rows[:: len(rows) // 5000 + 1]]
    coded = sum(bool(re.match(SQL, answer) or re.search(CODE, answer)) for answer in answers)
    words = Counter(word for answer in answers for word in answer.split())
    is_formal = len(words) <= MAX_FORMAL_WORDS and 10 * len(words) <= len(set(answers))
    return coded >= 2 / 3 * len(answers) or is_formal


def are_class_numbers(counts: Counter[str]) -> bool:
    """Classes are numbered from 0 or 1 without a gap, and quantities rarely are."""
    return any(counts.keys() == {str(first + at) for at in range(len(counts))} for first in (0, 1))
