"""From a row to `input_ids` and `labels`. The page's preview and the notebook's training both use this."""

from __future__ import annotations

import datetime
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Literal, Protocol, TypedDict, cast

from ..io.types import Message, Record, Row, ToolCall
from .reasoning import REASONING_FIELDS, place_reasoning, without_reasoning

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

IGNORED = -100  # The label of a token that does not count in the loss.
PROBE = "Zq7probe7qZ"  # Stands in for a message, to see where the template puts it.
TRAINING_DAY = datetime.date(2026, 1, 1)  # For templates that print the date, so a run can resume tomorrow.
ANSWERS: tuple[Literal["chosen", "rejected", "completion"], ...] = ("chosen", "rejected", "completion")


class Tokens(TypedDict):
    input_ids: list[int]
    labels: list[int]


class LostMessageError(ValueError):
    """The chat template leaves part of a conversation out."""


class Encoder(Protocol):
    """Turns a row into sequences of tokens, or raises ValueError with the reason why it cannot."""

    tokenizer: PreTrainedTokenizerBase
    stop_token: str
    stop_ids: list[int]

    def __call__(self, row: Row, train_on: str = "") -> list[Tokens]: ...


def with_training_day(template: str) -> str:
    """A chat template that prints a fixed date in place of today's."""
    call = r"""strftime_now\(\s*(["'])(.*?)\1\s*\)"""
    return re.sub(call, lambda at: repr(TRAINING_DAY.strftime(at[2])), template)


class TextEncoder:
    """Turns plain text into tokens and labels.

    Every token of plain text is trained, and an end token after them.
    """

    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        self.tokenizer, self.stop_token = tokenizer, tokenizer.eos_token
        self.stop_ids: list[int] = [tokenizer.convert_tokens_to_ids(tokenizer.eos_token)]

    def __call__(self, row: Row, train_on: str = "") -> list[Tokens]:
        ids = self.tokenizer(row["text"])["input_ids"]
        if ids[:2] == [self.tokenizer.convert_tokens_to_ids(self.tokenizer.bos_token or self.stop_token)] * 2:
            del ids[0]  # The text brought its own start token.
        if ids[-1:] != self.stop_ids:
            ids += self.stop_ids
        return [{"input_ids": ids, "labels": list(ids)}]


class ExchangeEncoder:
    """For a prompt with one answer, under any chat template. The answer follows the very prompt it gets in use."""

    def __init__(
        self, tokenizer: PreTrainedTokenizerBase, train_on: str = "assistant", **template_kwargs: object
    ) -> None:
        self.tokenizer, self.train_on, self.template_kwargs = tokenizer, train_on, template_kwargs
        probe: list[Message] = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": PROBE}]
        ending = self.render(probe).rpartition(PROBE)[2].lstrip() if tokenizer.chat_template else ""
        markers = filter(ending.startswith, filter(str.strip, tokenizer.get_added_vocab()))
        self.stop_token: str = max(markers, key=len, default=tokenizer.eos_token)
        stop_tokens = dict.fromkeys([self.stop_token, tokenizer.eos_token])
        self.stop_ids: list[int] = [tokenizer.convert_tokens_to_ids(token) for token in stop_tokens]

    def __call__(self, row: Row, train_on: str = "") -> list[Tokens]:
        messages = row["messages"]
        if [message["role"] for message in messages if message["role"] != "system"] != ["user", "assistant"]:
            raise ValueError("it is not one prompt with its answer. Build the notebook again for such data")
        prompt, text = self.render_turn(messages)
        self.check_nothing_lost(messages, text)
        start = 0 if (train_on or self.train_on) == "everything" else len(prompt)
        return [self.label(text, [(start, len(text))])]

    def render(self, messages: list[Message], tools: list[Record] | None = None, prompt: bool = False) -> str:
        given = {"tools": tools, **self.template_kwargs}
        if "strftime_now" in (template := self.tokenizer.chat_template or ""):
            given["chat_template"] = with_training_day(template)
        apply = self.tokenizer.apply_chat_template
        try:
            text = apply(messages, add_generation_prompt=prompt, tokenize=False, **given)
        except Exception as error:  # A template can raise anything.
            raise ValueError(f"the chat template refuses it ({error})") from None
        start = self.tokenizer.bos_token or ""
        return text.removeprefix(start) if text.startswith(2 * start) else text  # The row had its own.

    def render_turn(self, messages: list[Message], tools: list[Record] | None = None) -> tuple[str, str]:
        """The prompt for the last message, and that prompt followed by the answer."""
        prompt, text = self.render(messages[:-1], tools, prompt=True), self.render(messages, tools)
        if text.startswith(prompt):
            return prompt, text
        probed = self.render([*messages[:-1], {"role": "assistant", "content": PROBE}], tools)
        header = probed.partition(PROBE)[0].rstrip(" ")
        if text.startswith(header) and header != prompt:  # The template heads a stored answer in another way.
            answer = text[len(header) :]
            if prompt.rstrip().endswith("<think>") and "</think>" not in answer:  # It must be closed.
                answer = f"{messages[-1].get('reasoning_content', '')}\n</think>\n\n{answer}"
            return prompt, prompt + answer
        shared = next((at for at, pair in enumerate(zip(prompt, text, strict=False)) if len({*pair}) > 1), 0)
        return text[:shared], text

    def check_nothing_lost(
        self, messages: list[Message], text: str, tools: list[Record] | None = None
    ) -> None:
        for at, message in enumerate(messages):
            content, role = message["content"].strip(), message["role"]
            if content not in text and json.dumps(content, ensure_ascii=False)[1:-1] not in text:
                marked: Message = {**message, "content": re.sub("^(<think>)?", rf"\g<0>{PROBE}", content)}
                end = next((n for n in range(at, len(messages)) if messages[n]["role"] == "assistant"), None)
                probed = [*messages[:at], marked, *messages[at + 1 :]][: end and end + 1]
                if PROBE not in self.render_turn(probed, tools)[1]:
                    part = "the text before </think> in " if "</think>" in content else ""
                    raise LostMessageError(f"the chat template leaves out {part}a message from the {role}")

    def label(self, text: str, spans: Sequence[tuple[int, int]]) -> Tokens:
        """Tokens within the spans of characters are trained. The template has written any start token."""
        encoded = self.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        labels = [IGNORED] * len(encoded["input_ids"])
        for start, end in spans:
            for index, (first, last) in enumerate(encoded["offset_mapping"]):
                if first < end and last > start:
                    labels[index] = encoded["input_ids"][index]
        return {"input_ids": encoded["input_ids"], "labels": labels}


def is_untrained(message: Message) -> bool:
    return message.get("weight") == 0


def answer_positions(messages: list[Message]) -> list[int]:
    """Of the answers to train."""
    turns = [index for index, message in enumerate(messages) if index and message["role"] == "assistant"]
    if turns := [index for index in turns if not is_untrained(messages[index])]:
        return turns
    raise ValueError("it has no answer to a prompt")


class ChatEncoder(ExchangeEncoder):
    """Turns a conversation into tokens and labels with the model's chat template.

    It takes any length, tools and reasoning.
    """

    def __init__(
        self, tokenizer: PreTrainedTokenizerBase, train_on: str = "assistant", **template_kwargs: object
    ) -> None:
        super().__init__(tokenizer, train_on, **template_kwargs)
        read = [name for name in REASONING_FIELDS if PROBE in self.try_answer({"content": "Hi", name: PROBE})]
        self.reasoning_field = read[0] if read else ""
        self.calls_written = 0  # The most calls in one turn that the template is known to write.
        # Some models end a tool call with a token of its own.
        call = {"id": "a" * 9, "type": "function", "function": {"name": PROBE, "arguments": {}}}
        ending = self.try_answer({"content": "", "tool_calls": [call]}).partition(PROBE)[2].rstrip()
        if self.stop_token not in ending:
            added = tokenizer.get_added_vocab()
            self.stop_ids += [added[token] for token in added if token.strip() and ending.endswith(token)]

    def try_answer(self, fields: Record) -> str:
        """A short exchange as the template writes it, or nothing if it refuses."""
        answer = cast(Message, {"role": "assistant", **fields})
        with suppress(ValueError):
            return super().render_turn([{"role": "user", "content": "Hello"}, answer])[1]
        return ""

    def __call__(self, row: Row, train_on: str = "") -> list[Tokens]:
        """One sequence, unless the template rewrites earlier answers as the chat goes on."""
        messages = [place_reasoning(message, self.reasoning_field) for message in row["messages"]]
        tools, train_on = row.get("tools"), train_on or self.train_on
        turns = answer_positions(messages)
        texts: list[tuple[str, list[tuple[int, int]]]] = []
        for turn in turns if train_on == "assistant" else turns[-1:]:
            prompt, text = self.render_turn(messages[: turn + 1], tools)
            spans = [(len(prompt), len(text))]
            if train_on == "everything":
                spans = self.around_untrained(messages[: turn + 1], tools, text)
            if texts:
                earlier = texts[-1][0]
                # Phi adds its end token after the last turn only.
                if self.stop_token != self.tokenizer.eos_token:
                    earlier = earlier.removesuffix(self.tokenizer.eos_token)
                if prompt.startswith(earlier):
                    spans = [(start, min(end, len(earlier))) for start, end in texts.pop()[1]] + spans
            texts.append((text, spans))
        self.check_nothing_lost(messages[: turns[-1] + 1], "".join(text for text, _ in texts), tools)
        return [self.label(text, spans) for text, spans in texts]

    def render_turn(self, messages: list[Message], tools: list[Record] | None = None) -> tuple[str, str]:
        *history, answer = messages
        prompt, text = self.render(history, tools, prompt=True), self.render(messages, tools)
        if text.startswith(prompt):
            return prompt, text
        # An answer may make the template rewrite the turns before it. So it is rendered after a history
        # with nothing to rewrite, and then put after the true prompt.
        asked = PROBE.upper()
        bare: list[Message] = [*map(without_reasoning, history[:-1]), {**history[-1], "content": asked}]
        bare_prompt = self.render(bare, tools, prompt=True)
        if self.reasoning_field and not answer.get(self.reasoning_field):
            with suppress(ValueError):
                thought = self.render([*bare, cast(Message, {**answer, self.reasoning_field: PROBE})], tools)
                if thought.startswith(bare_prompt + PROBE):  # The prompt opens a thought, to be closed.
                    return prompt, prompt + thought.removeprefix(bare_prompt + PROBE).lstrip("\n")
        kept, text = super().render_turn([*bare, answer], tools)
        if asked in text[len(kept) :]:
            raise ValueError("the chat template changes the prompt once it is answered")
        prompt = prompt.removesuffix(bare_prompt[len(kept) :])
        return prompt, prompt + text[len(kept) :]

    def around_untrained(
        self, messages: list[Message], tools: list[Record] | None, text: str
    ) -> list[tuple[int, int]]:
        """All of the text, but for the answers that are not to be trained."""
        if not any(map(is_untrained, messages[1:])):
            return [(0, len(text))]
        marked = [message.copy() for message in messages]
        for earlier, later in pairwise(marked):
            if is_untrained(later) and not is_untrained(earlier):
                earlier["content"] = re.sub(r"\s*\Z", rf"{PROBE}\g<0>", earlier["content"], count=1)
            elif is_untrained(earlier) and not is_untrained(later):
                later["content"] = re.sub(r"\A\s*", rf"\g<0>{PROBE}", later["content"])
        parts = self.render_turn(marked, tools)[1].split(PROBE)
        if "".join(parts) != text or len(parts) % 2 == 0:
            raise ValueError("its untrained answers cannot be told apart. Train on the assistant's turns")
        ends = [0, *accumulate(map(len, parts))]
        return list(zip(ends[::2], ends[1::2], strict=True))

    def check_nothing_lost(
        self, messages: list[Message], text: str, tools: list[Record] | None = None
    ) -> None:
        for at, message in enumerate(messages):
            if len(calls := message.get("tool_calls") or []) > self.calls_written:
                named: list[ToolCall] = [
                    {**call, "function": {**call["function"], "name": PROBE}} for call in calls
                ]
                written = self.render([*messages[:at], {**message, "tool_calls": named}], tools).count(PROBE)
                if written < len(calls):
                    why = ": it writes only one in a turn" if written else ""
                    raise LostMessageError(f"the chat template leaves out a tool call{why}")
                self.calls_written = len(calls)
        super().check_nothing_lost(messages, text, tools)
        if tools and self.render(messages, tools) == self.render(messages):
            raise LostMessageError("the chat template leaves out the list of tools")


class PromptEncoder(ChatEncoder):
    """Turns a prompt and any answers to compare into tokens."""

    def __call__(self, row: Row, train_on: str = "") -> list[Tokens]:
        """A sequence for each answer, all trained from the same token on. With no answer, the prompt alone."""
        if "prompt" not in row:
            return super().__call__(row, train_on)
        prompt = [place_reasoning(message, self.reasoning_field) for message in row["prompt"]]
        answers = [row[name] for name in ANSWERS if name in row]
        text = self.render(prompt, row.get("tools"), prompt=True)
        asked = self.label(text, [])
        if not answers:
            self.check_nothing_lost(prompt, text)
            return [asked]
        wholes = []
        for *steps, last in answers:  # A side is judged whatever its weight.
            whole: Row = {**row, "messages": [*prompt, *steps, {**last, "weight": 1}]}
            wholes.append(super().__call__(whole, "last")[0]["input_ids"])
        columns = list(zip(asked["input_ids"], *wholes, strict=False))
        start = next((at for at, ids in enumerate(columns) if len({*ids}) > 1), len(columns))
        return [{"input_ids": ids, "labels": [IGNORED] * start + ids[start:]} for ids in wholes]


class RowEncoder(PromptEncoder):
    """Turns a row of any shape into tokens and labels."""

    def __call__(self, row: Row, train_on: str = "") -> list[Tokens]:
        return TextEncoder(self.tokenizer)(row) if "text" in row else super().__call__(row, train_on)


class Seq2SeqEncoder:
    """Turns a conversation into the tokens of an encoder and the labels of a decoder.

    For an encoder-decoder model, which has no chat template. It reads the context and writes the rest.
    """

    def __init__(self, tokenizer: PreTrainedTokenizerBase, train_on: str = "assistant") -> None:
        self.tokenizer, self.train_on, self.stop_token = tokenizer, train_on, tokenizer.eos_token
        self.stop_ids: list[int] = [tokenizer.convert_tokens_to_ids(tokenizer.eos_token)]

    def __call__(self, row: Row, train_on: str = "") -> list[Tokens]:
        messages = row.get("messages", [])
        if "tools" in row or any("tool_calls" in message for message in messages):
            raise LostMessageError("an encoder-decoder model has no form for tools")
        turns = answer_positions(messages)
        sequences: list[Tokens] = []
        for turn in turns if (train_on or self.train_on) == "assistant" else turns[-1:]:
            read = self.tokenizer("\n\n".join(message["content"] for message in messages[:turn]))["input_ids"]
            written = self.tokenizer(messages[turn]["content"])["input_ids"]
            sequences.append({"input_ids": read + written, "labels": [IGNORED] * len(read) + written})
        return sequences
