"""Constrained decoding of JSON answers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..io.answer_kinds import last_answer, parse_json
from ..io.types import Row
from .answers import GREEDY, until_stop
from .constraints import Constraint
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


class Draft(NamedTuple):
    tokens: list[int]
    probability: float  # 0 if it was cut off.


class JsonResponder(Responder):
    """Answers with JSON like the training rows'. The confidence is the model's probability of that answer."""

    beams = (
        4  # The mistake often lies before the token that is refused, where greedy decoding cannot go back.
    )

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
        self.confidences: dict[tuple[int, ...], float] = {}
        self.refused: dict[tuple[int, ...], list[int]] = {}
        for row in rows:
            with suppress(ValueError):  # It will get a note.
                self.asked[tuple(self.split(row)[0])] = row
        return super().answer(model, rows)

    def unconstrained(self, model: PreTrainedModel, row: Row, answer: Answer) -> Answer:
        """What the model first wrote for a row that was just asked."""
        with suppress(ValueError, KeyError):  # It was not asked, or not refused.
            return self.answer_of(model, self.refused[tuple(self.split(row)[0])])
        return answer

    def write(self, model: PreTrainedModel, prompts: list[list[int]]) -> list[Answer]:
        both = zip(super().write(model, prompts), prompts, strict=True)
        return [answer._replace(confidence=self.confidences.get(tuple(prompt))) for answer, prompt in both]

    def write_tokens(self, model: PreTrainedModel, prompts: list[list[int]], cap: int) -> list[list[int]]:
        """Most answers of a trained model fit as they are, so only the others pay for masks and beams."""
        if not (grammar := self.grammar):
            return super().write_tokens(model, prompts, cap)
        drafts, again = self.search(model, prompts, cap), defaultdict[int, list[int]](list)
        for at, (prompt, (tokens, _)) in enumerate(zip(prompts, drafts, strict=True)):
            matcher, written = self.matcher(grammar, self.asked[tuple(prompt)]), until_stop(tokens, model)
            is_cut = written == tokens
            if not (matcher.consume_tokens(written) and (is_cut or matcher.is_accepting())):
                self.refused[tuple(prompt)] = tokens
                # Beams mend a near miss. They would be wasted on the prose of an untrained model.
                again[1 if parse_json(self.text_of(written)) is None else self.beams].append(at)
        for beams, places in again.items():
            found = self.search(model, [prompts[at] for at in places], cap, grammar, beams)
            for at, draft in zip(places, found, strict=True):
                drafts[at] = draft
        self.confidences |= {tuple(ids): each.probability for ids, each in zip(prompts, drafts, strict=True)}
        return [draft.tokens for draft in drafts]

    def search(
        self,
        model: PreTrainedModel,
        prompts: list[list[int]],
        cap: int,
        grammar: JsonGrammar | None = None,
        beams: int = 1,
    ) -> list[Draft]:
        decoding = GREEDY | ({"num_beams": beams, "length_penalty": 0.0} if beams > 1 else {})

        def compute(batch: list[int]) -> list[Draft]:
            asked = [prompts[at] for at in batch]
            matchers = [self.matcher(grammar, self.asked[tuple(ids)]) for ids in asked] if grammar else []
            constraint = Constraint(matchers, model.generation_config.eos_token_id, beams)
            with torch.no_grad():
                inputs = self.batch_inputs(model, asked)
                output = model.generate(
                    **inputs, max_new_tokens=cap, logits_processor=[constraint], **decoding
                )
            return [
                Draft(tokens, constraint.probabilities.get((at, *until_stop(tokens, model)), 0))
                for at, tokens in enumerate(output[:, constraint.start :].tolist())
            ]

        return in_batches([beams * (len(prompt) + cap) for prompt in prompts], 8192, compute)
