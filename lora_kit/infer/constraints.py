"""A logits processor for `generate` that applies grammars, and notes the probability of each answer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch

if TYPE_CHECKING:
    from llguidance import LLMatcher


class Constraint:
    """For one batch, with a matcher for each row or with none. A path is a row's place, then its new tokens."""

    def __init__(self, matchers: Sequence[LLMatcher], stops: list[int], beams: int) -> None:
        self.matchers = [matcher for matcher in matchers for _ in range(beams)]
        self.stops, self.beams, self.start = stops, beams, 0
        self.paths: list[tuple[int, ...]] = []
        self.totals = self.log_probs = torch.empty(0)
        self.probabilities: dict[tuple[int, ...], float] = {}  # Of each path, with a stop token after it.

    def __call__(self, ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        self.start = self.start or ids.shape[1]
        paths = [(at // self.beams, *tokens) for at, tokens in enumerate(ids[:, self.start :].tolist())]
        if self.paths:
            parents = [self.paths.index(path[:-1]) for path in paths]  # Beams change places and split.
            self.totals = self.totals[parents] + self.log_probs[parents, ids[:, -1]]
            self.matchers = [self.matchers[at].deep_copy() for at in parents if self.matchers]
            for matcher, path in zip(self.matchers, paths, strict=False):
                matcher.consume_token(path[-1])
        else:
            self.totals = torch.zeros(len(ids), device=scores.device)
        self.paths, self.log_probs = paths, scores.float().log_softmax(1)
        ended = self.totals + self.log_probs[:, self.stops].logsumexp(1)
        self.probabilities.update(zip(paths, ended.double().exp().tolist(), strict=True))
        return scores.masked_fill(self.forbidden(scores), -torch.inf) if self.matchers else scores

    def forbidden(self, scores: torch.Tensor) -> torch.Tensor:
        """llguidance's own function for this needs torch.compile."""
        allowed = torch.zeros(scores.shape, dtype=torch.uint8)
        for row, matcher in zip(allowed, self.matchers, strict=True):
            # A model may have more logits than its tokenizer has tokens, or fewer.
            mask = torch.frombuffer(bytearray(matcher.compute_logit_bias()), dtype=torch.uint8)[: len(row)]
            row[: len(mask)] = (
                1 if matcher.is_error() else mask
            )  # Past llguidance's limits, it goes on freely.
        return allowed.to(scores.device) == 0
