"""Whether the rows to answer are like those that the verdict holds for."""

from collections import Counter
from collections.abc import Sequence

from ..io.types import Message, NewRow, Row
from .significance import binomial_tail
from .tfidf import TFIDF_CHARACTERS, TFIDF_ROWS, words_of

USUAL_SHARE = 0.1  # Of the training rows: the most that count as unusual.
MIN_SHARE = 0.3  # Of the rows to answer.
MAX_ROWS = 1000
SIGNIFICANCE = 0.001


def share_unlike(known: Sequence[str], asked: Sequence[str]) -> float:
    """The share of asked texts with more unseen words than nine known texts in ten. 0 if that may be chance."""
    texts = {frozenset(words) for text in known if (words := words_of(text[:TFIDF_CHARACTERS]))}
    holders = Counter(word for words in texts for word in words)
    # A known text's word is unseen where no other text has it.
    usual = sorted(sum(holders[word] == 1 for word in words) / len(words) for words in texts)
    new = [set(words) for text in asked if (words := words_of(text[:TFIDF_CHARACTERS]))]
    if len(usual) < 1 / USUAL_SHARE or not new:
        return 0
    most = usual[int((1 - USUAL_SHARE) * len(usual))]
    count = sum(len(words - holders.keys()) / len(words) > most for words in new)
    chance = binomial_tail(count, len(new), USUAL_SHARE)
    return count / len(new) if count >= MIN_SHARE * len(new) and chance <= SIGNIFICANCE else 0


def warn_of_drift(train_rows: Sequence[Row], new_rows: Sequence[NewRow]) -> None:
    """Say so if many rows to answer are worded unlike the training rows, since the verdict may not hold for them."""

    def prompt(messages: list[Message]) -> str:
        return " ".join(turn["content"] for turn in messages if turn["role"] == "user")

    known = [prompt(row.get("messages", [])) for row in train_rows[:: len(train_rows) // TFIDF_ROWS + 1]]
    asked = [prompt(row["messages"]) for row in new_rows[:: len(new_rows) // MAX_ROWS + 1]]
    if share := share_unlike(known, asked):
        print(
            f"⚠️ {share:.0%} of the rows to answer have unusually many words that no training row has. "
            "The verdict may not hold for them: check some of their answers, and add such rows to the data."
        )
