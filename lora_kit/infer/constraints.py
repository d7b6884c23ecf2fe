"""A search that holds answers to grammars, and notes the probability of each."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import torch

from ..generation.searches import Draft, Search

if TYPE_CHECKING:
    from llguidance import LLMatcher


class GrammarSearch(Search):
    """Beam search for the likeliest answer that a row's matcher allows. With no `matcher_of`, any is allowed."""

    def __init__(
        self, stops: Sequence[int], cap: int, matcher_of: Callable[[int], LLMatcher] | None, beams: int
    ) -> None:
        super().__init__(stops, cap)
        self.matcher_of, self.beams = matcher_of, beams
        self.matchers: list[LLMatcher] = []  # Of the last step's drafts.
        self.probabilities: dict[int, float] = {}  # Of each row's answer and then any stop token.

    def step(self, drafts: list[Draft], scores: torch.Tensor) -> list[Draft]:
        totals = scores.logsumexp(1, keepdim=True)
        stopping = (scores[:, self.stops] - totals).logsumexp(1).tolist()
        if self.matcher_of:
            self.matchers = list(map(self.matcher_after, drafts))
            scores = scores.masked_fill(self.forbidden(scores), -torch.inf)
        best, tokens = scores.topk(self.beams) if self.beams > 1 else scores.max(1, keepdim=True)
        candidates = defaultdict[int, list[Draft]](list)
        for at, (log_probs, choices) in enumerate(
            zip((best - totals).tolist(), tokens.tolist(), strict=True)
        ):
            for log_prob, token in zip(log_probs, choices, strict=True):
                if log_prob != -math.inf or not candidates[drafts[at].row]:
                    candidates[drafts[at].row].append(drafts[at].followed_by(token, at, log_prob))
        going_on = []
        for row, longer in candidates.items():
            for draft in sorted(longer, key=lambda draft: -draft.log_prob)[: self.beams]:
                if row in self.finished and draft.log_prob <= self.finished[row].log_prob:
                    break  # A draft only gets less likely as it grows, so these have lost.
                if self.has_ended(draft):
                    stopped = math.exp(drafts[draft.parent].log_prob + stopping[draft.parent])
                    self.finished[row] = draft
                    self.probabilities[row] = stopped if draft.tokens[-1] in self.stops else 0
                else:
                    going_on.append(draft)
        return going_on

    def matcher_after(self, draft: Draft) -> LLMatcher:
        assert self.matcher_of
        if not draft.tokens:
            return self.matcher_of(draft.row)
        matcher = self.matchers[draft.parent]
        matcher = matcher.deep_copy() if self.beams > 1 else matcher
        matcher.consume_token(draft.tokens[-1])
        return matcher

    def forbidden(self, scores: torch.Tensor) -> torch.Tensor:
        """llguidance's own function for this needs torch.compile."""
        allowed = torch.zeros(scores.shape, dtype=torch.uint8)
        for row, matcher in zip(allowed, self.matchers, strict=True):
            # A model may have more logits than its tokenizer has tokens, or fewer.
            mask = torch.frombuffer(bytearray(matcher.compute_logit_bias()), dtype=torch.uint8)[: len(row)]
            # Past llguidance's limits, it goes on freely.
            row[: len(mask)] = 1 if matcher.is_error() else mask
        return allowed.to(scores.device) == 0
