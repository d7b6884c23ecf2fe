"""Passages with their vectors, searched by meaning and by BM25."""

import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

import bm25s
import safetensors.torch
import torch
from sentence_transformers import SentenceTransformer

from ..documents.pairs import word_stems
from ..train.files import atomic_write
from .embedders import embed_texts, room_for_text, split_text
from .passages import Hit, Passage

QUERIES_AT_ONCE = 64
PIECES_AT_ONCE = 20_000  # Until a call ends, its vectors stay on the GPU.
WORDS_SCALE = 12  # It brings BM25's shares to the size of the standardised similarities.

logging.getLogger("bm25s").setLevel(logging.WARNING)  # It sets itself to DEBUG.


class Index:
    """A long passage has a vector for each of its pieces, and scores what its best piece does."""

    def __init__(self, made_by: str = "") -> None:
        self.made_by = made_by  # A name for the model that the vectors are from.
        self.passages: list[Passage] = []
        self.vectors = torch.empty(0)
        self.owners = torch.empty(0, dtype=torch.long)  # For each vector, the place of its passage.

    def add(self, embedder: SentenceTransformer, passages: Iterable[Passage]) -> int:
        """Returns how many were new."""
        known = set(self.passages)
        if not (new := [passage for passage in dict.fromkeys(passages) if passage not in known]):
            return 0
        room, pieces, owners = room_for_text(embedder, "document"), [], []
        for place, passage in enumerate(new, len(self.passages)):
            pieces += (own := split_text(embedder.tokenizer, passage.searched_text, room))
            owners += [place] * len(own)
        parts = [pieces[at : at + PIECES_AT_ONCE] for at in range(0, len(pieces), PIECES_AT_ONCE)]
        self.vectors = torch.cat([self.vectors, *(embed_texts(embedder, part, "document") for part in parts)])
        self.owners = torch.cat([self.owners, torch.tensor(owners)])
        self.passages += new
        vars(self).pop("bm25", None)
        return len(new)

    def remove(self, documents: set[str]) -> None:
        stays = torch.tensor([each.document not in documents for each in self.passages], dtype=torch.bool)
        kept = stays[self.owners]
        self.vectors, self.owners = self.vectors[kept], (stays.cumsum(0) - 1)[self.owners[kept]]
        self.passages = [each for each in self.passages if each.document not in documents]
        vars(self).pop("bm25", None)

    @cached_property
    def bm25(self) -> bm25s.BM25:
        scorer = bm25s.BM25()
        # bm25s cannot index texts that have no word at all.
        words = [word_stems(passage.searched_text) or [" "] for passage in self.passages]
        scorer.index(words, show_progress=False)
        return scorer

    def similarities(self, vectors: torch.Tensor) -> torch.Tensor:
        """Of each query's vector to each passage."""
        with torch.autocast("cpu", enabled=False):  # In 16 bits, close passages would tie.
            by_piece = vectors @ self.vectors.T
        lowest = by_piece.new_full((len(vectors), len(self.passages)), -1)
        return lowest.scatter_reduce(1, self.owners.expand_as(by_piece), by_piece, "amax")

    def word_scores(self, queries: Sequence[str]) -> torch.Tensor:
        """BM25, as a share of what the query's words could score. One word in common by chance so counts little."""
        starts, shares = self.bm25.scores["indptr"], []
        for words in map(word_stems, queries):
            known = self.bm25.get_tokens_ids(words)
            counts = torch.tensor(
                [starts[at + 1] - starts[at] for at in known] + [0] * (len(words) - len(known))
            )
            most = ((len(self.passages) + 1) / (counts + 0.5)).log().sum()
            shares.append(torch.from_numpy(self.bm25.get_scores_from_ids(known)) / (most or 1))
        return torch.stack(shares)

    def search(
        self, queries: Sequence[str], vectors: torch.Tensor, count: int, bm25_weight: float = 0
    ) -> Iterator[list[Hit]]:
        """The best passages for each query. Without BM25, a hit's score is its cosine similarity."""
        for at in range(0, len(queries), QUERIES_AT_ONCE):
            scores = self.similarities(vectors[at : at + QUERIES_AT_ONCE])
            if bm25_weight:
                by_words = self.word_scores(queries[at : at + QUERIES_AT_ONCE])
                scores = torch.lerp(standardised(scores), WORDS_SCALE * by_words, bm25_weight)
            best = scores.topk(min(count, len(self.passages)))
            for values, places in zip(best.values.tolist(), best.indices.tolist(), strict=True):
                yield [self.passages[at].scored(score) for score, at in zip(values, places, strict=True)]

    def save(self, path: Path) -> None:
        texts = bytearray(json.dumps({"made_by": self.made_by, "passages": self.passages}).encode())
        tensors = {"vectors": self.vectors, "owners": self.owners}
        with atomic_write(path) as file:
            safetensors.torch.save_file(tensors | {"json": torch.frombuffer(texts, dtype=torch.uint8)}, file)

    @classmethod
    def read(cls, content: bytes) -> Self:
        tensors = safetensors.torch.load(content)
        texts = json.loads(tensors["json"].numpy().tobytes())
        index = cls(texts["made_by"])
        index.passages = [Passage(*each) for each in texts["passages"]]
        index.vectors, index.owners = tensors["vectors"], tensors["owners"]
        return index


def standardised(scores: torch.Tensor) -> torch.Tensor:
    """Each query's scores as distances from their mean."""
    spread, mean = torch.std_mean(scores, dim=1, correction=0, keepdim=True)
    return (scores - mean) / (spread + 1e-6)
