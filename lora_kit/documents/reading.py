"""What a model that answers from passages is told, and the rows that teach it to."""

import random
import re
from collections.abc import Iterator, Sequence

from ..io.rows import system_message
from ..io.types import Row
from ..search.passages import Passage
from .pairs import key_words

NOT_IN_DOCUMENTS = "The documents do not say."
DECLINING = re.compile(r"(?i)\W*the documents? do(es)? not say")
READING_TASK = (
    "Answer in one short sentence, from the text alone. If it does not hold the answer, say: {declining}\n\n"
    "Text:\n{passages}\n\nQuestion: {question}"
)
UNANSWERED_SHARE = 0.15  # Of the training questions, those that are also asked without their passage.
DISTRACTORS = (0, 0, 1, 2)  # Beside the right passage. A search mostly gives that one alone.


def with_passages(row: Row, question: str, passages: Sequence[Passage], answer: str) -> Row:
    """The exchange as the model reads it, under the row's system message."""
    shown = "\n\n".join(passage.with_title for passage in passages)
    task = READING_TASK.format(declining=NOT_IN_DOCUMENTS, passages=shown, question=question)
    return {
        "messages": [
            *system_message(row),
            {"role": "user", "content": task},
            {"role": "assistant", "content": answer},
        ]
    }


def holds_answer(passage: Passage, question: str, answer: str) -> bool:
    return key_words(answer) - key_words(question) <= key_words(passage.text)


def teaching_rows(
    row: Row, right: Passage, similar: Sequence[Passage], chance: random.Random
) -> Iterator[Row]:
    """A question with its passage among `similar` ones, and now and then with those alone."""
    question, answer = (turn["content"] for turn in row["messages"][-2:])
    wrong = [each for each in similar if each.text != right.text and not holds_answer(each, question, answer)]
    shown = [right, *wrong[: chance.choice(DISTRACTORS)]]
    yield with_passages(row, question, chance.sample(shown, len(shown)), answer)
    if wrong and chance.random() < UNANSWERED_SHARE:
        yield with_passages(row, question, wrong[: 1 + chance.choice(DISTRACTORS)], NOT_IN_DOCUMENTS)


def likeliest_source(passages: Sequence[Passage], question: str, answer: str) -> str:
    """The document and the place of the passage that has most of the answer's words."""
    added = key_words(answer) - key_words(question)
    passage = max(passages, key=lambda each: len(added & key_words(each.text)))
    opening = " ".join(passage.text.split())[:40]
    return passage.source if passage.section else f"{passage.document}, at “{opening}…”".removeprefix(", ")
