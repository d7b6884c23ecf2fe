"""Question and answer pairs: what they are written about, and which are kept."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from typing import NamedTuple, cast

from ..io.cells import cell_text
from ..io.types import Record, Row
from .table_facts import NamedCells, row_statement, rows_by_statement, split_at_rows

MARKS = "\u0300-\u036f\u064b-\u065f\u0900-\u0963\u0970-\u0dff"  # Vowel signs are no letters to Python.
WORD = re.compile(rf"\d+(?:[.,]\d+)*|[\u0e00-\u0eff\u3040-\u9fff]|(?:[^\W\d_]|[{MARKS}])+")
COMMON_WORD = re.compile(
    r"an?|the|of|to|in|on|at|by|for|with|from|and|or|is|are|was|were|be|been|its?|this|that|these|those|as|has|have"
    r"|had|do|does|did|must|should|can|will|your?|they|their|there|what|which|who|how|when|where|why"
)
ABOUT_THE_TEXT = re.compile(
    r"(?i)\b(th(e|is) (given |above )?(text|passage|sentence|paragraph|section)|mentioned)\b"
)
MIN_STATEMENT_LENGTH = 30  # Characters. A shorter piece, such as "Dr.", joins the next.
PAIR_COLUMNS = ("source_sentence", "source_text", "document", "written_by")


class Pair(NamedTuple):
    question: str
    answer: str
    source_sentence: str
    source_text: str
    document: str
    written_by: str


def split_statements(passage: str) -> list[str]:
    """A passage's sentences, the lines of its lists, and its tables' rows with the names of their columns."""
    statements = []
    for part in split_at_rows(passage):
        statements += split_prose(part) if isinstance(part, str) else [row_statement(part)]
    return list(filter(key_words, statements))


def split_prose(passage: str) -> list[str]:
    """Headings state nothing."""
    text = re.sub(r"(?m)\A---\n[\s\S]*?\n---$|^(#{1,6} .*|```.*|[-|:= ]+)$", "", passage)
    statements = [""]
    for piece in re.split(r"(?<=[.!?])\s+(?![a-z])|(?<=[。！？।])|\n\s*\n|\n(?=\s*(?:[-*+|]|\d+[.)]))", text):
        if len(statements[-1]) >= MIN_STATEMENT_LENGTH:
            statements.append("")
        statements[-1] = " ".join(f"{statements[-1]} {piece}".split())
    return statements


def word_stems(text: str) -> list[str]:
    """The words that carry meaning, less their endings. In a script without spaces, each character is one."""
    return [
        word if word[0].isdigit() else word.removesuffix("s")[:6] or word
        for word in WORD.findall(text.casefold())
        if not COMMON_WORD.fullmatch(word)
    ]


def key_words(text: str) -> set[str]:
    return set(word_stems(text))


def parse_pairs(written: str) -> list[tuple[str, str]]:
    lines = r"(?m)^[\W\d]*Q(?:uestion)? ?\d*[:：]\**[ \t]*(.+)\n+\W*A(?:nswer)? ?\d*[:：]\**[ \t]*(.+)"
    return [(question.strip(), answer.strip()) for question, answer in re.findall(lines, written)]


def at_its_sentence(pair: Pair) -> Pair:
    """A small writer strays to the passage's other sentences. Such a pair belongs to the one that answers it."""
    asked = key_words(pair.question)
    added = key_words(pair.answer) - asked
    sentences = [pair.source_sentence, *split_statements(pair.source_text)]
    best = max(sentences, key=lambda each: len(added & key_words(each)))
    if best in (rows := rows_by_statement(pair.source_text)):
        # A value may stand in many rows, so the question says which is meant.
        best = max([best, *rows], key=lambda each: len(asked & key_words(each)))
    return pair._replace(source_sentence=best)


def is_supported(pair: Pair, title: str) -> bool:
    """The answer adds something to the question, and takes that from the passage. Only words are compared."""
    asked, known = key_words(pair.question), key_words(f"{title} {pair.source_text}")
    added = key_words(pair.answer) - asked
    made_up = added - known
    return (
        bool(added & key_words(pair.source_sentence))
        and len(made_up) <= len(added) / 4
        and not any(word[0].isdigit() for word in made_up | (asked - known))
        and len(asked & known) >= min(2, len(known) / 4)
        and not ABOUT_THE_TEXT.search(pair.question)
        and keeps_to_columns(pair, rows_by_statement(pair.source_text).get(pair.source_sentence, []))
    )


def keeps_to_columns(pair: Pair, row: NamedCells) -> bool:
    """Each column that the pair names has its cell there, and each number comes from a column that is named."""
    if not row:
        return True
    said = key_words(f"{pair.question} {pair.answer}")
    names, cells = ([key_words(text) for text in side] for side in zip(*row, strict=True))
    named = named_columns_of(names, said)
    if not all(cells[at] & said for at in named):
        return False
    added = key_words(pair.answer) - key_words(pair.question)
    allowed = cells[0].union(*names, *(cells[at] for at in named))  # The first column names the row.
    return all(word in allowed for word in added if word[0].isdigit())


def named_columns_of(names: list[set[str]], said: set[str]) -> list[int]:
    """Of Unit price and Units in stock, "the price of a unit" names only the first."""
    shared = [name & said for name in names]
    return [
        at
        for at, words in enumerate(shared)
        if words and not any(words < other for other in shared)
        if words == names[at] or shared.count(words) == 1
    ]


def without_repeats(pairs: Iterable[Pair]) -> list[Pair]:
    """Drops a question that stands already, or that nearly repeats another about the same fact."""
    kept: dict[str, Pair] = {}
    earlier: dict[str, list[str]] = {}
    for pair in pairs:
        question = " ".join(WORD.findall(pair.question.casefold()))
        others = earlier.setdefault(pair.source_sentence, [])
        near = (kept[other] for other in others if SequenceMatcher(None, question, other).ratio() >= 0.9)
        if question not in kept and not any(
            key_words(other.question) == key_words(question)
            or key_words(other.answer) == key_words(pair.answer)
            for other in near
        ):
            kept[question] = pair
            others.append(question)
    return list(kept.values())


def with_sources(row: Row, record: Record) -> Row:
    """With what the file of pairs says of it. The apostrophe that kept a cell from being a formula goes."""

    def plain(text: str) -> str:
        return re.sub(r"\A'(?=\s*[=+@-])", "", text) if "written_by" in record else text

    sources = {name: plain(cell_text(record[name])) for name in PAIR_COLUMNS if record.get(name)}
    turns = [turn | {"content": plain(turn["content"])} for turn in row["messages"]]
    return cast(Row, {**row, "messages": turns, **sources})


def describe_writers(rows: Iterable[Row]) -> str:
    """For the card. Empty where no model wrote the rows."""
    written = {row["written_by"].removeprefix("model: ") for row in rows if "written_by" in row}
    if not (writers := ", ".join(sorted(written))):
        return ""
    return f"It was trained on model-written questions and answers, by `{writers}`. They may hold mistakes."
