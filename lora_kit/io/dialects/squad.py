"""SQuAD and its like: answers as spans of a context."""

from ..dialect import Dialect, object_in, without_keys
from ..types import Record


def read_squad(record: Record) -> list[Record]:
    answers = record.get("answers")
    texts = object_in(answers).get("text")
    if isinstance(answers, list) and all("text" in object_in(span) for span in answers):
        texts = [span["text"] for span in answers] if answers or "is_impossible" in record else None
    if "question" not in record or "answer" in record or not isinstance(texts, list):
        return [record]
    return [without_keys(record, "answers") | {"answer": texts[0] if texts else ""}]


SQUAD = Dialect(
    read_squad,
    "Each question gets the first of its 'answers'. For another, set data.response_column to a path into them.",
    option="response_column",
)
