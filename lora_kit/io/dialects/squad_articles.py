"""SQuAD's own files, in which an article holds paragraphs and a paragraph holds questions."""

from ..dialect import Dialect, objects_in, without_keys
from ..types import Record


def read_squad_articles(record: Record) -> list[Record]:
    for column in ("paragraphs", "qas"):
        inner = objects_in(record.get(column))
        if inner and inner[0].keys() & {"qas", "question"}:
            return [row for each in inner for row in read_squad_articles(without_keys(record, column) | each)]
    return [record]


SQUAD_ARTICLES = Dialect(read_squad_articles, order=-2)
