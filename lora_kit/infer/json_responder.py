"""Constrained decoding of JSON answers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..evaluate.answers import stops_of, until_stop
from ..evaluate.metric import Answer
from ..generation.loop import run_search
from ..io.answer_kinds import last_answer, parse_json, question_of
from ..io.types import Row
from ..tokens.encoders import Encoder
from ..tokens.media_ids import Key, key_of
from .constraints import GrammarSearch
from .json_grammar import Grammar, GrammarLearner, grammar_for_input
from .responders import Responder, split_row, text_of

if TYPE_CHECKING:  # Only notebooks whose answers may be JSON install it.
    from llguidance import LLMatcher, LLTokenizer

CHECKED_ROWS = 50
BEAMS = 4  # The mistake often lies before the token that is refused, where greedy decoding cannot go back.


@lru_cache(maxsize=1)
def vocabulary_of(tokenizer: PreTrainedTokenizerBase, stops: tuple[int, ...]) -> LLTokenizer:
    from llguidance.hf import from_tokenizer

    return from_tokenizer(tokenizer, eos_token=list(stops))


def matcher_for(encoder: Encoder, grammar: Grammar, row: Row) -> LLMatcher:
    from llguidance import LLMatcher, LLParserLimits

    # The default fuel is too little for a copy from a long input.
    limits = LLParserLimits(initial_lexer_fuel=10**8, step_lexer_fuel=10**8, precompute_large_lexemes=False)
    vocabulary = vocabulary_of(encoder.tokenizer, tuple(encoder.stop_ids))
    return LLMatcher(vocabulary, grammar_for_input(grammar, question_of(row)), log_level=0, limits=limits)


def accepts(encoder: Encoder, grammar: Grammar, row: Row) -> bool:
    """Whether the row's own answer could be written, in the tokens that it was trained in."""
    matcher = matcher_for(encoder, grammar, row)
    with suppress(ValueError):  # The row was left out of training too.
        tokens = takewhile(lambda token: token not in encoder.stop_ids, split_row(encoder, row)[1])
        return matcher.consume_tokens(list(tokens)) and matcher.is_accepting()
    return True


def learn_grammar(encoder: Encoder, train_rows: Sequence[Row]) -> Grammar | None:
    """None where it would forbid what was trained, such as prose, thinking, or T5's stand-in for a brace."""
    rows = [row for row in train_rows if parse_json(last_answer(row)) is not None]
    # Broken JSON is a mistake in a row, which no answer should repeat.
    if not (rows and all(last_answer(row).startswith(("{", "[", "```")) for row in train_rows)):
        return None
    grammar = GrammarLearner(list(map(last_answer, rows)), list(map(question_of, rows))).grammar
    try:
        checked = rows[:: len(rows) // CHECKED_ROWS + 1]
        return grammar if all(accepts(encoder, grammar, row) for row in checked) else None
    except ValueError:  # llguidance cannot read this tokenizer.
        return None


class Written(NamedTuple):
    tokens: list[int]
    probability: float  # 0 if it was cut off.


class JsonResponder(Responder):
    """Answers with JSON like the training rows'. The confidence is the model's probability of that answer."""

    def matcher(self, prompt: list[int]) -> LLMatcher:
        assert self.config.grammar
        return matcher_for(self.encoder, self.config.grammar, self.asked[key_of(prompt)])

    def answer(self, model: PreTrainedModel, rows: Sequence[Row], cap: int | None = None) -> list[Answer]:
        self.asked: dict[Key, Row] = {}
        self.confidences: dict[Key, float] = {}
        self.refused: dict[Key, list[int]] = {}
        for row in rows:
            with suppress(ValueError):  # It will get a note.
                self.asked[key_of(split_row(self.encoder, row)[0])] = row
        return super().answer(model, rows, cap)

    def unconstrained(
        self, model: PreTrainedModel, rows: Sequence[Row], answers: Sequence[Answer], cap: int
    ) -> Sequence[Answer]:
        first = list(answers)
        for at, row in enumerate(rows):
            with suppress(ValueError, KeyError):  # It was not asked, or not refused.
                first[at] = self.answer_of(model, self.refused[key_of(split_row(self.encoder, row)[0])])
        return first

    def write(
        self, model: PreTrainedModel, prompts: list[list[int]], cap: int, retries: bool
    ) -> list[Answer]:
        both = zip(super().write(model, prompts, cap, retries), prompts, strict=True)
        return [answer._replace(confidence=self.confidences[key_of(prompt)]) for answer, prompt in both]

    def write_tokens(self, model: PreTrainedModel, prompts: list[list[int]], cap: int) -> list[list[int]]:
        """Most answers of a trained model fit as they are, so only the others pay for masks and beams."""
        drafts, again = self.search(model, prompts, cap), defaultdict[int, list[int]](list)
        for at, (prompt, (tokens, _)) in enumerate(zip(prompts, drafts, strict=True)):
            matcher, written = self.matcher(prompt), until_stop(tokens, model)
            is_cut = written == tokens
            if not (matcher.consume_tokens(written) and (is_cut or matcher.is_accepting())):
                self.refused[key_of(prompt)] = tokens
                # Beams mend a near miss. They would be wasted on the prose of an untrained model.
                is_near = parse_json(text_of(self.encoder, written)) is not None
                # Their gain is known only for answers about texts.
                again[BEAMS if is_near and not self.config.resolution else 1].append(at)
        for beams, places in again.items():
            found = self.search(model, [prompts[at] for at in places], cap, True, beams)
            for at, draft in zip(places, found, strict=True):
                drafts[at] = draft
        self.confidences |= {key_of(ids): each.probability for ids, each in zip(prompts, drafts, strict=True)}
        return [draft.tokens for draft in drafts]

    def search(
        self,
        model: PreTrainedModel,
        prompts: list[list[int]],
        cap: int,
        constrained: bool = False,
        beams: int = 1,
    ) -> list[Written]:
        matcher_of = (lambda at: self.matcher(prompts[at])) if constrained else None
        search = GrammarSearch(stops_of(model), cap, matcher_of, beams)
        drafts = run_search(model, prompts, search, self.inputs)
        return [Written(list(draft.tokens), search.probabilities[draft.row]) for draft in drafts]
