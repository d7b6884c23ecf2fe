"""What a model that answers from passages is told, and the rows that teach it to."""

import random
import re
from collections.abc import Collection, Iterator, Sequence

from ..io.rows import system_message
from ..io.types import Message, Row
from ..search.passages import Passage
from .pairs import key_words

NOT_IN_DOCUMENTS = "The documents do not say."
DECLINING = re.compile(r"(?i)\W*the documents? do(es)? not say")
READING_TASK = (
    f"Answer briefly, from the text alone. If it does not hold the answer, say: {NOT_IN_DOCUMENTS}\n\n"
    "Text:\n{passages}\n\nQuestion: {question}"
)
# A small model that may decline does so at random. It gets these in turn, until the passages support its answer.
PLAIN_TASK = (
    "Read the text and answer the question in one sentence.\n\nText: {passages}\n\nQuestion: {question}"
)
QUOTING_TASK = (
    "{passages}\n\nQuestion: {question}\nAnswer with the sentence of the text that answers this question."
)
NUMBER_WORDS = (
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred"
)
NUMERALS = dict(zip(NUMBER_WORDS.split(), map(str, [*range(1, 20), *range(20, 101, 10)]), strict=True))
UNANSWERED_SHARE = 0.15  # Of the training questions, those that are also asked without their passage.
DISTRACTORS = (0, 0, 1, 2)  # Beside the right passage. A search mostly gives that one alone.


def show_passages(passages: Collection[Passage]) -> str:
    """The title of their one document is left out, since a small model mistakes it for an answer."""
    is_one_document, shown = len({passage.document for passage in passages}) == 1, []
    for passage in passages:
        headings = passage.title.split(" > ")
        subject = ", ".join(headings[1:] if is_one_document and len(headings) > 1 else headings)
        shown.append(f"About {subject}: {passage.body}" if subject else passage.body)
    return "\n\n".join(shown)


def with_passages(
    row: Row, question: str, passages: Collection[Passage], answer: str = "answer", task: str = READING_TASK
) -> Row:
    """The exchange as the model reads it, under the row's system message."""
    prompt = task.format(passages=show_passages(passages), question=question)
    turns: list[Message] = [{"role": "user", "content": prompt}, {"role": "assistant", "content": answer}]
    return {"messages": [*system_message(row), *turns]}


def is_grounded(answer: str, question: str, passages: Collection[Passage]) -> bool:
    """It adds a word of the passages to the question, and no number that they lack. Only words are compared."""
    titles = " ".join(passage.title for passage in passages)
    added = key_words(answer) - key_words(f"{question} {titles} yes no")
    text = " ".join(passage.body for passage in passages)
    spelled = {NUMERALS[word] for word in re.findall(r"\w+", text.lower()) if word in NUMERALS}
    made_up = added - key_words(text) - spelled
    return added != made_up and not any(word[0].isdigit() for word in made_up)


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


def likeliest_source(passages: Collection[Passage], question: str, answer: str) -> str:
    """The document and the place of the passage that has most of the answer's words."""
    added = key_words(answer) - key_words(question)
    passage = max(passages, key=lambda each: len(added & key_words(each.text)))
    opening = " ".join(passage.text.split())[:40]
    return passage.source if passage.section else f"{passage.document}, at “{opening}…”".removeprefix(", ")
