"""The small models that read a passage beside a question, and say how well it and each of its sentences answer."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import accumulate

import torch
from sentence_transformers import CrossEncoder
from transformers import AutoConfig, AutoModelForQuestionAnswering, AutoTokenizer

from ..documents.pairs import split_statements
from ..evaluate.passes import in_batches
from .embedders import split_text
from .passages import Passage
from .settings import PIECE_TOKENS

Pairs = Sequence[tuple[str, Passage]]
QUESTION_TOKENS, WINDOW_TOKENS, OVERLAP_TOKENS = 96, 384, 64
PASS_TOKENS = 4096
MAX_KEPT = 20_000  # Pairs whose logits are kept.
SPAN_SCALE = 0.25  # Of a span's logits. At full size they would drown the search's own scores.
UNREAD = -100.0  # The logit of a sentence that has no token.


def sentences_of(passage: Passage) -> list[str]:
    return split_statements(passage.text) or [passage.body]


class Reranker(ABC):
    """Reads a pair only once, though ranking passages and cutting them down both ask for it."""

    def __init__(self) -> None:
        self.kept: dict[tuple[str, Passage], torch.Tensor] = {}

    def logits(self, pairs: Pairs) -> list[torch.Tensor]:
        kept = self.kept if len(self.kept) < MAX_KEPT else {}
        if new := [pair for pair in dict.fromkeys(pairs) if pair not in kept]:
            kept.update(zip(new, self.read(new), strict=True))
        self.kept = kept
        return [kept[pair] for pair in pairs]

    def passage_logits(self, pairs: Pairs) -> torch.Tensor:
        return torch.tensor([own.max() for own in self.logits(pairs)])

    def sentence_logits(self, pairs: Pairs) -> Sequence[torch.Tensor]:
        return self.logits(pairs)

    @abstractmethod
    def read(self, pairs: Pairs) -> Sequence[torch.Tensor]:
        """For each pair, a logit for each part of its passage."""


class PairScorer(Reranker):
    """A cross-encoder, which gives one logit for a question and a text."""

    def __init__(self, name: str, revision: str | None, device: str) -> None:
        super().__init__()
        exact = {"dtype": torch.float32}
        self.model = CrossEncoder(name, revision=revision, device=device, model_kwargs=exact)

    def read(self, pairs: Pairs) -> Sequence[torch.Tensor]:
        """A long passage is read in pieces."""
        texts, counts = [], []
        for question, passage in pairs:
            pieces = split_text(self.model.tokenizer, f"{passage.title}\n{passage.body}", PIECE_TOKENS)
            texts += [(question, piece) for piece in pieces]
            counts.append(len(pieces))
        with torch.autocast(self.model.device.type, enabled=False):
            scores = self.model.predict(texts, activation_fn=torch.nn.Identity(), convert_to_tensor=True)
        return scores.cpu().split(counts)

    def sentence_logits(self, pairs: Pairs) -> Sequence[torch.Tensor]:
        alone = [[(asked, each._replace(text=text)) for text in sentences_of(each)] for asked, each in pairs]
        return self.passage_logits([pair for own in alone for pair in own]).split(list(map(len, alone)))


class SpanFinder(Reranker):
    """An extractive model, which marks where an answer starts and ends. It reads each sentence in its passage."""

    def __init__(self, name: str, revision: str | None, device: str) -> None:
        super().__init__()
        self.tokenizer = AutoTokenizer.from_pretrained(name, revision=revision)
        model = AutoModelForQuestionAnswering.from_pretrained(name, revision=revision, dtype=torch.float32)
        self.model = model.to(device)

    @torch.no_grad()
    def read(self, pairs: Pairs) -> Sequence[torch.Tensor]:
        """The best start in each sentence, plus the best end. A long passage is read in overlapping windows."""
        parts = [[f"{each.title}:", *(f" {text}" for text in sentences_of(each))] for _, each in pairs]
        windows = self.tokenizer(
            [split_text(self.tokenizer, question, QUESTION_TOKENS)[0] for question, _ in pairs],
            list(map("".join, parts)),
            truncation="only_second",
            max_length=WINDOW_TOKENS,
            stride=OVERLAP_TOKENS,
            return_overflowing_tokens=True,
            return_offsets_mapping=True,
        )

        def compute(some: list[int]) -> list[torch.Tensor]:
            given = {name: [windows[name][at] for at in some] for name in self.tokenizer.model_input_names}
            with torch.autocast(self.model.device.type, enabled=False):
                output = self.model(**self.tokenizer.pad(given, return_tensors="pt").to(self.model.device))
            return list(torch.stack([output.start_logits, output.end_logits], 2).cpu())

        best = [torch.full((len(own), 2), UNREAD) for own in parts]
        for at, logits in enumerate(in_batches(list(map(len, windows["input_ids"])), PASS_TOKENS, compute)):
            owner = windows["overflow_to_sample_mapping"][at]
            tokens = [token for token, side in enumerate(windows.sequence_ids(at)) if side == 1]
            ends = torch.tensor([windows["offset_mapping"][at][token][1] for token in tokens])
            places = torch.bucketize(ends, torch.tensor(list(accumulate(map(len, parts[owner])))))
            above_none = logits[tokens] - logits[0]  # The first token stands for "no answer".
            best[owner].scatter_reduce_(0, places[:, None].expand(-1, 2), above_none, "amax")
        return [SPAN_SCALE * own[1:].sum(1) for own in best]


def load_reranker(name: str, revision: str | None, device: str) -> Reranker:
    architectures = AutoConfig.from_pretrained(name, revision=revision).architectures or ()
    finds_spans = any(each.endswith("ForQuestionAnswering") for each in architectures)
    return (SpanFinder if finds_spans else PairScorer)(name, revision, device)
