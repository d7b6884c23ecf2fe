"""Asking a model in the way that training did."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import takewhile

import torch
from transformers import PreTrainedModel

from ..io.answer_kinds import after_thinking, last_answer, up_to_answer
from ..io.types import Message, Record, Row
from ..tokens.batching import USUAL_LENGTH
from ..tokens.encoders import IGNORED, Encoder
from .answers import GREEDY, MAX_NEW_TOKENS, context_of, generate_answers, until_stop
from .metric import Answer
from .passes import in_batches, padded

LOOP_TOKENS = 48  # An answer that repeats this many tokens exactly is taken to be in a loop.


def to_be_answered(messages: list[Message], opening: list[Message], tools: list[Record] | None) -> Row:
    """A row that ends in a stand-in for the answer. It gets `opening` unless it has a system message."""
    opening = [] if messages and messages[0]["role"] == "system" else opening
    row: Row = {"messages": [*opening, *messages, {"role": "assistant", "content": "answer"}]}
    return row | {"tools": tools} if tools else row


def question_of(row: Row) -> str:
    return "\n\n".join(turn["content"] for turn in up_to_answer(row)["messages"] if turn["role"] == "user")


def is_looping(ids: list[int]) -> bool:
    ending = ids[-LOOP_TOKENS:]
    return any(ids[at : at + LOOP_TOKENS] == ending for at in range(len(ids) - LOOP_TOKENS))


class Responder:
    """Writes answers. At first they get about the room of the longest trained one, so that batches are large."""

    retries = True  # Whether an answer that is cut off is asked for again, with more room.

    def __init__(
        self,
        encoder: Encoder,
        train_rows: list[Row],
        max_length: int,
        generate: Callable[[PreTrainedModel, list[list[int]], int], list[list[int]]] = generate_answers,
    ) -> None:
        self.encoder, self.train_rows, self.max_length = encoder, train_rows, max_length
        self.tokenizer, self.generate = encoder.tokenizer, generate
        self.cap = self.cap_for(train_rows)

    def cap_for(self, rows: Sequence[Row]) -> int:
        """The new tokens that the longest of the rows' answers needs, with a margin."""
        longest = 0
        for row in sorted(rows, key=lambda row: -len(str(up_to_answer(row)["messages"][-1])))[:20]:
            with suppress(ValueError):  # The row was left out of training too.
                longest = max(longest, len(self.split(row)[1]))
        longest = min(longest, self.max_length)
        return longest + longest // 4 + 8

    def split(self, row: Row) -> tuple[list[int], list[int]]:
        """The tokens of a row's prompt, and of its answer."""
        [sequence] = self.encoder(up_to_answer(row), train_on="last")
        start = sequence["labels"].count(IGNORED)
        return sequence["input_ids"][:start], sequence["input_ids"][start:]

    def room(self, model: PreTrainedModel) -> int:
        """The tokens that a prompt may have. The model's context must hold the answer too."""
        wanted = max(self.max_length, USUAL_LENGTH)
        context = context_of(model, 2 * wanted)
        self.cap = min(self.cap, context // 2)
        return min(wanted, context - self.cap)

    def answer(self, model: PreTrainedModel, rows: Sequence[Row]) -> list[Answer]:
        """One for each row, in order. A row that cannot be asked gets a note."""
        answers, prompts, room = {}, {}, self.room(model)
        for at, row in enumerate(rows):
            try:
                prompt = self.split(row)[0]
                if len(prompt) > room:
                    raise ValueError(f"the prompt has {len(prompt):,} tokens, and {room:,} is the limit")
                prompts[at] = prompt
            except ValueError as reason:
                answers[at] = Answer("", f"Not answered: {reason}.")
        answers.update(zip(prompts, self.write(model, list(prompts.values())), strict=True))
        return [answers[at] for at in range(len(rows))]

    def write(self, model: PreTrainedModel, prompts: list[list[int]]) -> list[Answer]:
        answers: dict[int, Answer] = {}
        waiting, cap = list(range(len(prompts))), self.cap
        while waiting:
            unfinished = []
            for at, output in zip(
                waiting, self.write_tokens(model, [prompts[at] for at in waiting], cap), strict=True
            ):
                answers[at] = self.answer_of(model, output)
                if answers[at].note and self.retries and len(output) == cap and not is_looping(output):
                    unfinished.append(at)
            limits = {at: self.answer_limit(model, prompts[at]) for at in unfinished}
            waiting = [at for at in unfinished if limits[at] > cap]
            cap = min([4 * cap, *(limits[at] for at in waiting)])
        return [answers[at] for at in range(len(prompts))]

    def write_tokens(self, model: PreTrainedModel, prompts: list[list[int]], cap: int) -> list[list[int]]:
        return self.generate(model, prompts, cap)

    def answer_of(self, model: PreTrainedModel, output: list[int]) -> Answer:
        written = until_stop(output, model)
        return Answer(self.text_of(written), f"Cut off at {len(output)} tokens." if written == output else "")

    def batch_inputs(self, model: PreTrainedModel, prompts: list[list[int]]) -> dict[str, object]:
        ids, mask = padded(model, prompts, "right" if model.config.is_encoder_decoder else "left")
        return {"input_ids": ids, "attention_mask": mask}

    def answer_limit(self, model: PreTrainedModel, prompt: list[int]) -> int:
        wanted = max(MAX_NEW_TOKENS, 2 * self.cap)
        return min(wanted, context_of(model, len(prompt) + wanted) - len(prompt))

    def text_of(self, ids: list[int]) -> str:
        return after_thinking(self.encoder.tokenizer.decode(ids))


class LabelResponder(Responder):
    """Answers with one of the training rows' labels. The confidence is its chance among those."""

    def write(self, model: PreTrainedModel, prompts: list[list[int]]) -> list[Answer]:
        stops = model.generation_config.eos_token_id
        question: Message = {"role": "user", "content": "Which?"}
        labels: dict[tuple[int, ...], str] = {}
        for label in sorted(set(map(last_answer, self.train_rows))):
            ids = self.split({"messages": [question, {"role": "assistant", "content": label}]})[1]
            written = tuple(takewhile(lambda token: token not in stops, ids))
            labels[*written, (*ids, stops[0])[len(written)]] = label
        following: dict[tuple[int, ...], set[int]] = {}
        for path in labels:
            for at, token in enumerate(path):
                following.setdefault(path[:at], set()).add(token)

        def compute(batch: list[int]) -> list[Answer]:
            paths: list[tuple[int, ...]] = [()] * len(batch)
            chances = [1.0] * len(batch)

            def choose(_: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
                """Of the tokens that continue some label, only the likeliest is left."""
                forced = torch.full_like(scores, -torch.inf)
                for at, path in enumerate(paths):
                    allowed = sorted(following.get(path, stops[:1]))
                    chance, best = scores[at, allowed].softmax(0).max(0)
                    forced[at, allowed[best]] = 0
                    if path in following:
                        paths[at], chances[at] = (*path, allowed[best]), chances[at] * chance.item()
                return forced

            limits = {"max_new_tokens": max(map(len, labels)), "logits_processor": [choose]}
            with torch.no_grad():
                model.generate(**self.batch_inputs(model, [prompts[at] for at in batch]), **limits, **GREEDY)
            return [Answer(labels[path], "", chance) for path, chance in zip(paths, chances, strict=True)]

        return in_batches([len(prompt) + self.cap for prompt in prompts], 8192, compute)
