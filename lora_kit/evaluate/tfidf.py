"""The TF-IDF baselines, which a chat model and a head are both set against."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

TFIDF_ROWS, TFIDF_CHARACTERS = 20_000, 2000  # It learns from at most so much, which takes about a minute.


def tfidf_features() -> BaseEstimator:
    from sklearn.feature_extraction.text import TfidfVectorizer

    return TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)


def words_of(text: str) -> list[str]:
    """Chinese, Japanese and Korean go by character."""
    return re.findall(r"[^\W\u2e80-\ud7af]+|\w", text.lower())


def terms_of(text: str) -> set[object]:
    """Words and pairs of words."""
    words = words_of(text)
    return {*words, *pairwise(words)}


def nearest_texts(known: Sequence[str], asked: Sequence[str]) -> list[int]:
    """For each asked text, the place of the known one with the highest cosine. It spares installing scikit-learn."""
    holders = defaultdict[object, list[int]](list)
    for at, text in enumerate(known):
        for term in terms_of(text):
            holders[term].append(at)
    index = {term: numpy.array(places) for term, places in holders.items()}

    def overlap(terms: Iterable[object]) -> numpy.ndarray:
        total = numpy.zeros(len(known))
        for places in (index[term] for term in terms if term in index):
            total[places] += (1 + math.log(len(known) / len(places))) ** 2
        return total

    norms = numpy.sqrt(overlap(index)).clip(min=1)
    # Rounded, so that the order of a set cannot decide a tie.
    return [int((overlap(terms_of(text)) / norms).round(9).argmax()) for text in asked]
