"""Whether a classifier's texts are English, which decides its encoder."""

import re
from collections.abc import Sequence

from lora_kit.io.types import Row
from lora_kit.tokens.classifying import texts_to_classify

from ..recipe.inputs import ENCODER, MULTILINGUAL_ENCODER, PAIR_ENCODER
from .records import Source

# Common in English, and hardly words of another language.
ENGLISH_WORD = re.compile(
    r"(?i)\b(the|and|you|your|my|it|this|that|these|with|from|at|not|has|have|been|were|does|did|can|could|would|"
    r"should|what|how|why|when|where|which|who|there|they|she|his|our|but|about|after|please|very|just)\b"
)
MAX_FOREIGN = 0.3
MIN_ENGLISH = 0.4


def sample_texts(rows: Sequence[Row]) -> list[str]:
    sample = [row for row in rows[:: len(rows) // 200 + 1] if "messages" in row or "text" in row]
    return [(row["text"] if "text" in row else texts_to_classify(row)[-1])[:300] for row in sample]


def has_foreign_letters(texts: Sequence[str]) -> bool:
    foreign = sum(any(letter.isalpha() and not letter.isascii() for letter in text) for text in texts)
    return foreign > MAX_FOREIGN * len(texts)


def choose_classifier(source: Source) -> tuple[str, str]:
    """An embedding model has never read two texts side by side, and few rows cannot teach it to."""
    name, reason = choose_encoder(source, ENCODER, MULTILINGUAL_ENCODER)
    if name == ENCODER and any(
        "messages" in row and len(texts_to_classify(row)) == 2 for row in source.rows[:1]
    ):
        return PAIR_ENCODER, "a small encoder that was trained on pairs of English texts"
    return name, reason


def choose_encoder(source: Source, english: str, multilingual: str) -> tuple[str, str]:
    """A model and the reason. In doubt it is the multilingual one, which reads English too."""
    texts = sample_texts(source.rows)
    if not texts and source.kind != "file":
        return multilingual, "only the notebook sees the rows, and this model reads 50 languages"
    if has_foreign_letters(texts):
        return multilingual, "many rows have letters that English lacks"
    if sum(bool(ENGLISH_WORD.search(text)) for text in texts) < MIN_ENGLISH * len(texts):
        return multilingual, "few rows have common English words, and this model reads 50 languages"
    return english, "a small, fast encoder for English"
