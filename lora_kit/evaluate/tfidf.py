"""The TF-IDF baseline's features, which a chat model and a head are both set against."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

TFIDF_ROWS, TFIDF_CHARACTERS = 20_000, 2000  # It learns from at most so much, which takes about a minute.


def tfidf_features() -> BaseEstimator:
    from sklearn.feature_extraction.text import TfidfVectorizer

    return TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
