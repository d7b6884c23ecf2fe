"""Constrained decoding of JSON answers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import takewhile
from typing import TYPE_CHECKING

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..io.answer_kinds import last_answer, parse_json
from ..io.types import Row
from .answers import GREEDY
from .json_grammar import JsonGrammar
from .metric import Answer
from .passes import in_batches
from .responders import Responder, question_of

if TYPE_CHECKING:  # Only notebooks whose answers may be JSON install it.
    from llguidance import LLMatcher, LLTokenizer

CHECKED_ROWS = 50


@lru_cache(maxsize=1)
def vocabulary_of(tokenizer: PreTrainedTokenizerBase, stops: tuple[int, ...]) -> LLTokenizer:
    from llguidance.hf import from_tokenizer

    return from_tokenizer(tokenizer, eos_token=list(stops))


@dataclass
class Draft:
    """An answer as it is written."""

    matcher: LLMatcher
    size: int  # Of the tokenizer. A model may have more logits than that, or fewer.
    stops: Sequence[int]
    tokens: list[int] = field(default_factory=list)
    log_prob: float = 0
    was_refused: bool = False  # Whether the grammar ever refused the model's likeliest token.

    def extend(self, log_probs: torch.Tensor, token: int, log_prob: float) -> int:
        """By `token`, which is the likeliest, or else by the likeliest that the grammar allows."""
        if self.tokens and self.tokens[-1] in self.stops:
            return self.tokens[-1]
        # A mask is slow beside a check of one token, and a trained model seldom needs one.
        if not (token < self.size and self.matcher.validate_tokens([token])):
            mask = torch.frombuffer(bytearray(self.matcher.compute_logit_bias()), dtype=torch.uint8)
            if not self.matcher.is_error():  # Past llguidance's limits, the answer goes on unconstrained.
                allowed = mask[: len(log_probs)].nonzero()[:, 0].to(log_probs.device)
                token = int(allowed[log_probs[allowed].argmax()])
                log_prob, self.was_refused = float(log_probs[token]), True
        self.matcher.consume_token(token)
        self.tokens.append(token)
        self.log_prob += log_prob
        return token


class JsonResponder(Responder):
    """Answers with JSON like the training rows'. The confidence is the model's probability of that answer."""

    @cached_property
    def vocabulary(self) -> LLTokenizer:
        return vocabulary_of(self.tokenizer, tuple(self.encoder.stop_ids))

    @cached_property
    def grammar(self) -> JsonGrammar | None:
        """None where it would forbid what was trained, such as prose, thinking, or T5's stand-in for a brace."""
        rows = [row for row in self.train_rows if parse_json(last_answer(row)) is not None]
        # Broken JSON is a mistake in a row, which no answer should repeat.
        if not (rows and all(last_answer(row).startswith(("{", "[", "```")) for row in self.train_rows)):
            return None
        grammar = JsonGrammar(list(map(last_answer, rows)), list(map(question_of, rows)))
        try:
            checked = rows[:: len(rows) // CHECKED_ROWS + 1]
            return grammar if all(self.accepts(grammar, row) for row in checked) else None
        except ValueError:  # llguidance cannot read this tokenizer.
            return None

    def matcher(self, grammar: JsonGrammar, row: Row) -> LLMatcher:
        from llguidance import LLMatcher, LLParserLimits

        # The default fuel is too little for a copy from a long input.
        limits = LLParserLimits(
            initial_lexer_fuel=10**8, step_lexer_fuel=10**8, precompute_large_lexemes=False
        )
        return LLMatcher(self.vocabulary, grammar.for_input(question_of(row)), log_level=0, limits=limits)

    def accepts(self, grammar: JsonGrammar, row: Row) -> bool:
        """Whether the row's own answer could be written, in the tokens that it was trained in."""
        matcher = self.matcher(grammar, row)
        with suppress(ValueError):  # The row was left out of training too.
            tokens = takewhile(lambda token: token not in self.encoder.stop_ids, self.split(row)[1])
            return matcher.consume_tokens(list(tokens)) and matcher.is_accepting()
        return True

    def answer(self, model: PreTrainedModel, rows: Sequence[Row]) -> list[Answer]:
        self.asked: dict[tuple[int, ...], Row] = {}
        self.log_probs: dict[tuple[int, ...], float] = {}
        self.refused: set[str] = set()  # The inputs whose unconstrained answer would be another.
        for row in rows:
            with suppress(ValueError):  # It will get a note.
                self.asked[tuple(self.split(row)[0])] = row
        return super().answer(model, rows)

    def write(self, model: PreTrainedModel, prompts: list[list[int]]) -> list[Answer]:
        answers = super().write(model, prompts)
        if not self.grammar:
            return answers
        both = zip(answers, prompts, strict=True)
        return [answer._replace(confidence=math.exp(self.log_probs[tuple(ids)])) for answer, ids in both]

    def write_tokens(self, model: PreTrainedModel, prompts: list[list[int]], cap: int) -> list[list[int]]:
        if not (grammar := self.grammar):
            return super().write_tokens(model, prompts, cap)
        size, stops = self.vocabulary.vocab_size, model.generation_config.eos_token_id

        def compute(batch: list[int]) -> list[list[int]]:
            rows = [self.asked[tuple(prompts[at])] for at in batch]
            drafts = [Draft(self.matcher(grammar, row), size, stops) for row in rows]

            def choose(_: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
                log_probs = scores.float().log_softmax(1)
                best = log_probs.max(1)
                tokens = list(
                    map(Draft.extend, drafts, log_probs, best.indices.tolist(), best.values.tolist())
                )
                chosen = torch.tensor(tokens, device=scores.device)[:, None]
                return torch.full_like(scores, -torch.inf).scatter_(1, chosen, 0)

            with torch.no_grad():
                inputs = self.batch_inputs(model, [prompts[at] for at in batch])
                model.generate(**inputs, max_new_tokens=cap, logits_processor=[choose], **GREEDY)
            for at, row, draft in zip(batch, rows, drafts, strict=True):
                self.log_probs[tuple(prompts[at])] = draft.log_prob
                if draft.was_refused:
                    self.refused.add(question_of(row))
            return [draft.tokens for draft in drafts]

        return in_batches([len(prompt) + cap for prompt in prompts], 8192, compute)
