"""SQuAD and its like: answers as spans of a context, in flat rows or nested under paragraphs."""

from ..dialect import Dialect, object_in, objects_in, without_keys
from ..types import Record


def read_squad(record: Record) -> list[Record]:
    for column in ("paragraphs", "qas"):
        inner = objects_in(record.get(column))
        if inner and inner[0].keys() & {"qas", "question"}:
            return [row for each in inner for row in read_squad(without_keys(record, column) | each)]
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
)
