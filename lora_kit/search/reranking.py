"""Finding the few passages to answer a question from: a wide search, then a reranker's closer reading."""

from collections.abc import Sequence
from itertools import compress
from typing import TypedDict

import torch
from sentence_transformers import SentenceTransformer

from ..runtime.hub import pin_revision
from .embedders import embed_texts, own_prefixes
from .index import Index
from .passages import FEW_PASSAGES, Hit, Passage
from .rerankers import load_reranker, sentences_of
from .settings import PIECE_TOKENS

CANDIDATES = 16
BM25_WEIGHT = 0.25  # Names and codes are found by their letters.
SEARCH_WEIGHT = 2  # Of the search's standardised score, beside the reranker's logit.
NEAR_BEST = 2  # A passage or a sentence that scores less than the best by more than this would only distract.
MAX_SHOWN = 3
UNRELATED_SHARE = 0.9  # Of the unrelated passages, those that score under the floor.

Found = dict[Passage, float]  # The passages to answer from with their scores, the best first.


class RetrieverSettings(TypedDict):
    embedder: tuple[str, str | None]  # Its name and its commit.
    reranker: tuple[str, str | None]
    floor: float | None  # The logit under which a passage has nothing to do with a question.


def pinned(model_id: str, commit: str | None = None) -> tuple[str, str | None]:
    return model_id, getattr(pin_revision(model_id, commit), "resolved", None)


class Retriever:
    """Its two small models are used as they come, in float32, so that every machine finds the same passages."""

    def __init__(self, settings: RetrieverSettings, device: str) -> None:
        self.settings = settings
        (embedder, commit), (reranker, reranker_commit) = settings["embedder"], settings["reranker"]
        exact = {"device": device, "model_kwargs": {"dtype": torch.float32}}
        self.embedder = SentenceTransformer(embedder, revision=pin_revision(embedder, commit), **exact)
        self.embedder.prompts = own_prefixes(self.embedder.prompts, embedder)
        self.embedder.max_seq_length = min(self.embedder.max_seq_length, PIECE_TOKENS)
        self.reranker = load_reranker(reranker, pin_revision(reranker, reranker_commit), device)
        self.name = f"{embedder} {commit}"

    def rerank(self, questions: Sequence[str], candidates: Sequence[list[Hit]]) -> list[list[Hit]]:
        """Each question's candidates, which are all read in the same batches."""
        both = zip(questions, candidates, strict=True)
        logits = self.reranker.passage_logits([(asked, hit.passage) for asked, hits in both for hit in hits])
        return list(map(self.rank, candidates, logits.split(list(map(len, candidates)))))

    def rank(self, candidates: list[Hit], logits: torch.Tensor) -> list[Hit]:
        """The best first. None, if even the best is as poor as an unrelated passage."""
        if (floor := self.settings["floor"]) is not None and (logits <= floor).all():
            return []
        both = zip(candidates, logits.tolist(), strict=True)
        hits = [hit._replace(score=logit + SEARCH_WEIGHT * hit.score) for hit, logit in both]
        return sorted(hits, key=lambda hit: -hit.score)

    def best_sentences(self, question: str, found: Found) -> list[Passage]:
        """The passages, cut down to the sentences that answer the question nearly as well as the best."""
        least, kept = max(found.values()) - NEAR_BEST, []
        logits = self.reranker.sentence_logits([(question, passage) for passage in found])
        for (passage, score), own in zip(found.items(), logits, strict=True):
            texts = compress(sentences_of(passage), own - own.max() >= least - score)
            kept.append(passage._replace(text=" ".join(texts)))
        return kept

    def fit_floor(self, index: Index, questions: Sequence[str]) -> None:
        """From the passage that is furthest from each question.

        The right passages would set it too high: written questions copy their words, and people's do not.
        """
        if len(index.passages) >= FEW_PASSAGES:
            furthest = index.similarities(embed_texts(self.embedder, questions, "query")).argmin(1).tolist()
            logits = self.reranker.passage_logits(
                [(each, index.passages[at]) for each, at in zip(questions, furthest, strict=True)]
            )
            self.settings["floor"] = logits.quantile(UNRELATED_SHARE).item()


def near_best(hits: list[Hit]) -> Found:
    return {hit.passage: hit.score for hit in hits[:MAX_SHOWN] if hit.score >= hits[0].score - NEAR_BEST}
