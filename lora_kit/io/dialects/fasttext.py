"""fastText: a line of text, among whose words the labels have a prefix."""

import re

from ..dialect import Dialect
from ..types import Record

LABEL = re.compile(r"(?<!\S)__label__(\S+)")


def is_fasttext(sample: list[Record]) -> bool:
    return 2 * sum(bool(LABEL.search(str(record.get("text")))) for record in sample) > len(sample)


def read_fasttext(record: Record) -> list[Record]:
    lines = str(record.get("text", "")).split("\n")
    found = [(LABEL.sub("", line).strip(), LABEL.findall(line)) for line in lines]
    return [
        record | {"text": text, "label": labels if labels[1:] else "".join(labels)} for text, labels in found
    ]


FASTTEXT = Dialect(read_fasttext, fits=is_fasttext)
