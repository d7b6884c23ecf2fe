"""The passages that are searched, and which of them answer which query."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import NamedTuple

from ..io.answer_kinds import question_of
from ..io.types import Row

MIN_PASSAGES = 2  # A query needs a wrong passage to tell its own from.
FEW_PASSAGES = 10  # Among so few, any search has the right one in its first ten.


class Passage(NamedTuple):
    text: str
    document: str = ""
    section: str = ""

    @property
    def source(self) -> str:
        return ", ".join(filter(None, (self.document, self.section)))

    @property
    def title(self) -> str:
        return self.section or PurePath(self.document).stem

    @property
    def body(self) -> str:
        """Without the headings that `section` holds."""
        text = self.text
        while (heading := re.match(r"#{1,6} (.*)\n+", text)) and heading[1] in self.section:
            text = text[heading.end() :]
        return text

    @property
    def searched_text(self) -> str:
        """With its headings, since a passage often does not name its own subject.

        The top one comes last: many passages share it, and an embedder gives most weight to a text's opening.
        """
        top, _, lower = self.section.partition(" > ")
        return "\n".join(filter(None, (lower, self.body, top) if lower else (top, self.body)))

    def scored(self, score: float) -> "Hit":
        return Hit(self.text, self.document, self.section, score)


class Hit(NamedTuple):
    """A passage that a search has found. A higher `score` is a better match."""

    text: str
    document: str
    section: str
    score: float

    @property
    def passage(self) -> Passage:
        return Passage(self.text, self.document, self.section)


@dataclass
class Judged:
    """The texts that answer one query, and those that are known not to."""

    right: list[str] = field(default_factory=list)
    wrong: list[str] = field(default_factory=list)


def passage_of(row: Row) -> Passage:
    """Of a document's row, or of a query's."""
    text = row["text"] if "text" in row else row.get("source_text") or row["messages"][-1]["content"]
    return Passage(text, row.get("document", ""), row.get("section", ""))


def collect_passages(documents: Iterable[Row], queries: Iterable[Row]) -> list[Passage]:
    """Those of the documents, then each other text that a query's row names as right or wrong."""
    passages = dict.fromkeys(map(passage_of, documents))
    texts = {passage.text for passage in passages}
    for row in queries:
        for passage in (passage_of(row), *map(Passage, row.get("negatives", ()))):
            if passage.text not in texts:
                texts.add(passage.text)
                passages[passage] = None
    return list(passages)


def passing_score(rows: Iterable[Row]) -> float:
    """The middle of the scores' range. A passage that scores less is a wrong one."""
    scores = [row["score"] for row in rows if "score" in row]
    return (min(scores) + max(scores)) / 2 if scores else 0


def judge_queries(rows: Sequence[Row], passing: float) -> dict[str, Judged]:
    """By query, for those that some passage answers. Case and spacing make no new query."""
    spellings: dict[str, str] = {}
    queries: dict[str, Judged] = {}
    for row in rows:
        query = question_of(row)
        judged = queries.setdefault(spellings.setdefault("".join(query.casefold().split()), query), Judged())
        side = judged.right if row.get("score", passing) >= passing else judged.wrong
        side.append(passage_of(row).text)
        judged.wrong += row.get("negatives", ())
    for judged in queries.values():
        judged.right = list(dict.fromkeys(judged.right))
        judged.wrong = [text for text in dict.fromkeys(judged.wrong) if text not in judged.right]
    return {query: judged for query, judged in queries.items() if judged.right}


def describe_few_passages(count: int) -> str:
    if count < MIN_PASSAGES:
        return (
            "Every row has the same passage, so there is nothing to search among. Check the passage column."
        )
    return (
        f"With only {count} different passages, any search has the right one in its first {FEW_PASSAGES}. "
        "Go by the recall at 1, or give more passages."
    )
