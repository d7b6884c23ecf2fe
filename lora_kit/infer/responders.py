"""Writing answers to rows: freely, or held to labels."""

import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile

from transformers import PreTrainedModel

from ..evaluate.answers import MAX_NEW_TOKENS, context_of, generate_answers, until_stop
from ..evaluate.metric import Answer
from ..generation.loop import Inputs, run_search, text_inputs
from ..generation.searches import LabelSearch
from ..io.answer_kinds import after_thinking, up_to_answer
from ..io.types import Message, Row
from ..tokens.batching import USUAL_LENGTH
from ..tokens.encoders import IGNORED, Encoder
from .config import PredictorConfig

LOOP_TOKENS = 48  # An answer that repeats this many tokens exactly is taken to be in a loop.


def is_looping(ids: list[int]) -> bool:
    ending = ids[-LOOP_TOKENS:]
    return any(ids[at : at + LOOP_TOKENS] == ending for at in range(len(ids) - LOOP_TOKENS))


def split_row(encoder: Encoder, row: Row) -> tuple[list[int], list[int]]:
    """The tokens of a row's prompt, and of its answer."""
    [sequence] = encoder(up_to_answer(row), train_on="last")
    start = sequence["labels"].count(IGNORED)
    return sequence["input_ids"][:start], sequence["input_ids"][start:]


def cap_for(encoder: Encoder, rows: Sequence[Row], max_length: int) -> int:
    """The new tokens that the longest of the rows' answers needs, with a margin."""
    longest = 0
    for row in sorted(rows, key=lambda row: -len(str(up_to_answer(row)["messages"][-1])))[:20]:
        with suppress(ValueError):  # The row was left out of training too.
            longest = max(longest, len(split_row(encoder, row)[1]))
    longest = min(longest, max_length)
    return longest + longest // 4 + 8


def share_context(model: PreTrainedModel, max_length: int, cap: int) -> tuple[int, int]:
    """The tokens that a prompt may have, and those of its answer. The model's context must hold both."""
    wanted = max(max_length, USUAL_LENGTH)
    context = context_of(model, 2 * wanted)
    cap = min(cap, context // 2)
    return min(wanted, context - cap), cap


def text_of(encoder: Encoder, ids: list[int], calls_tools: bool = False) -> str:
    """What follows any thinking. The heading of a channel names the tool that is called, so there it stays."""
    text = encoder.tokenizer.decode(ids)
    return text.rpartition("</think>")[2].strip() if calls_tools else after_thinking(text)


class Responder:
    """Writes answers. At first they get about the room of the longest trained one, so that batches are large."""

    def __init__(self, encoder: Encoder, config: PredictorConfig, inputs: Inputs = text_inputs) -> None:
        self.encoder, self.config, self.inputs = encoder, config, inputs

    def answer(self, model: PreTrainedModel, rows: Sequence[Row], cap: int | None = None) -> list[Answer]:
        """One for each row, in order. Without `cap`, one that is cut off is asked for again, with more room."""
        room, first_cap = share_context(model, self.config.max_length, cap or self.config.max_new_tokens)
        answers, prompts = {}, {}
        for at, row in enumerate(rows):
            try:
                prompt = split_row(self.encoder, row)[0]
                if len(prompt) > room:
                    raise ValueError(f"the prompt has {len(prompt):,} tokens, and {room:,} is the limit")
                prompts[at] = prompt
            except ValueError as reason:
                answers[at] = Answer("", f"Not answered: {reason}.")
        answers.update(
            zip(prompts, self.write(model, list(prompts.values()), first_cap, not cap), strict=True)
        )
        return [answers[at] for at in range(len(rows))]

    def unconstrained(
        self, model: PreTrainedModel, rows: Sequence[Row], answers: Sequence[Answer], cap: int
    ) -> Sequence[Answer]:
        """For rows that were just answered: what the model writes when nothing holds it, as in an export."""
        return answers

    def write(
        self, model: PreTrainedModel, prompts: list[list[int]], cap: int, retries: bool
    ) -> list[Answer]:
        answers: dict[int, Answer] = {}
        waiting = list(range(len(prompts)))
        while waiting:
            unfinished = []
            for at, output in zip(
                waiting, self.write_tokens(model, [prompts[at] for at in waiting], cap), strict=True
            ):
                answers[at] = self.answer_of(model, output)
                if answers[at].note and retries and len(output) == cap and not is_looping(output):
                    unfinished.append(at)
            limits = {at: self.answer_limit(model, prompts[at]) for at in unfinished}
            waiting = [at for at in unfinished if limits[at] > cap]
            cap = min([4 * cap, *(limits[at] for at in waiting)])
        return [answers[at] for at in range(len(prompts))]

    def write_tokens(self, model: PreTrainedModel, prompts: list[list[int]], cap: int) -> list[list[int]]:
        return generate_answers(model, prompts, cap, self.inputs)

    def answer_of(self, model: PreTrainedModel, output: list[int]) -> Answer:
        written = until_stop(output, model)
        note = f"Cut off at {len(output)} tokens." if written == output else ""
        return Answer(text_of(self.encoder, written, self.config.calls_tools), note)

    def answer_limit(self, model: PreTrainedModel, prompt: list[int]) -> int:
        wanted = max(MAX_NEW_TOKENS, 2 * self.config.max_new_tokens)
        return min(wanted, context_of(model, len(prompt) + wanted) - len(prompt))


class LabelResponder(Responder):
    """Answers with one of the training rows' labels. The confidence is its chance among those."""

    def unconstrained(
        self, model: PreTrainedModel, rows: Sequence[Row], answers: Sequence[Answer], cap: int
    ) -> Sequence[Answer]:
        return Responder(self.encoder, self.config, self.inputs).answer(model, rows, cap)

    def write(
        self, model: PreTrainedModel, prompts: list[list[int]], cap: int, retries: bool
    ) -> list[Answer]:
        stops = model.generation_config.eos_token_id
        question: Message = {"role": "user", "content": "Which?"}
        labels: dict[tuple[int, ...], str] = {}
        for label in self.config.labels:
            _, ids = split_row(
                self.encoder, {"messages": [question, {"role": "assistant", "content": label}]}
            )
            written = tuple(takewhile(lambda token: token not in stops, ids))
            labels[*written, (*ids, stops[0])[len(written)]] = label
        drafts = run_search(model, prompts, LabelSearch(list(labels)), self.inputs)
        return [Answer(labels[draft.tokens], "", math.exp(draft.log_prob)) for draft in drafts]
