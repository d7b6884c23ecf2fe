"""From a row to `input_ids` and `labels`. The page's preview and the notebook's training both use this."""

import datetime
import json
import re
from typing import Any

IGNORED = -100  # The label of a token that does not count in the loss.
PROBE = "Zq7probe7qZ"  # Stands in for a message, to see where the template puts it.
# Some templates print today's date. With a fixed one the rows stay the same, so a run can resume tomorrow.
TRAINING_DAY = datetime.date(2026, 1, 1)
# Answers end with the model's own end token, because a base model has never learned to write <|im_end|>.
CHATML = (
    "{% if tools %}<|im_start|>system\nTools: {{ tools | tojson }}<|im_end|>\n{% endif %}"
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}"
    "{% for call in message.tool_calls or [] %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}"
    "{{ eos_token if message.role == 'assistant' else '<|im_end|>' }}\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


class LostMessageError(ValueError):
    """The chat template leaves part of a conversation out."""


def use_chatml(tokenizer: Any) -> None:
    starts_with_bos = tokenizer("a")["input_ids"] != tokenizer("a", add_special_tokens=False)["input_ids"]
    tokenizer.chat_template = "{{ bos_token }}" * bool(starts_with_bos and tokenizer.bos_token) + CHATML


class RowEncoder:
    """Labels a row's tokens, for any chat template. Each answer follows the very prompt it gets in use."""

    def __init__(self, tokenizer: Any, train_on: str = "assistant", **template_kwargs: Any) -> None:
        self.tokenizer, self.train_on, self.template_kwargs = tokenizer, train_on, template_kwargs
        stop = tokenizer.eos_token
        if tokenizer.chat_template:
            probe = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": PROBE}]
            ending = self.render(probe).rpartition(PROBE)[2].lstrip()
            markers = [
                token for token in tokenizer.get_added_vocab() if token.strip() and ending.startswith(token)
            ]
            stop = max(markers, key=len, default=stop)
        self.stop_token: str = stop
        self.stop_ids = [
            tokenizer.convert_tokens_to_ids(t) for t in dict.fromkeys([stop, tokenizer.eos_token])
        ]

    def render(self, messages: list[dict[str, Any]], tools: Any = None, prompt: bool = False) -> str:
        variables = dict(self.template_kwargs)
        if "strftime_now" in (template := self.tokenizer.chat_template):
            call = r"""strftime_now\(\s*(["'])(.*?)\1\s*\)"""
            variables["chat_template"] = re.sub(
                call, lambda found: repr(TRAINING_DAY.strftime(found[2])), template
            )
        try:
            return self.tokenizer.apply_chat_template(
                messages, tools=tools, add_generation_prompt=prompt, tokenize=False, **variables
            )
        except Exception as error:  # A template can raise anything.
            raise ValueError(f"the chat template refuses it ({error})") from None

    def __call__(self, row: dict[str, Any], train_on: str = "") -> list[dict[str, list[int]]]:
        """A row's sequences: one, unless the template rewrites earlier answers as the chat goes on."""
        if "text" in row:
            ids = self.tokenizer(row["text"])["input_ids"]
            ids += [] if ids[-1:] == self.stop_ids[-1:] else self.stop_ids[-1:]
            return [{"input_ids": ids, "labels": list(ids)}]
        messages, tools, train_on = row["messages"], row.get("tools"), train_on or self.train_on
        turns = [index for index, message in enumerate(messages) if index and message["role"] == "assistant"]
        if not turns:
            raise ValueError("it has no answer to a prompt")
        texts: list[tuple[str, list[tuple[int, int]]]] = []
        for turn in turns if train_on == "assistant" else turns[-1:]:
            prompt, text = self._render_turn(messages[: turn + 1], tools)
            spans = [(0 if train_on == "everything" else len(prompt), len(text))]
            if texts:
                earlier = texts[-1][0]
                if (
                    self.stop_token != self.tokenizer.eos_token
                ):  # Phi adds its end token after the last turn only.
                    earlier = earlier.removesuffix(self.tokenizer.eos_token)
                if prompt.startswith(earlier):
                    spans = [(start, min(end, len(earlier))) for start, end in texts.pop()[1]] + spans
            texts.append((text, spans))
        self._check_nothing_lost(messages[: turns[-1] + 1], tools, "".join(text for text, _ in texts))
        return [self._label(text, spans) for text, spans in texts]

    def _render_turn(self, messages: list[dict[str, Any]], tools: Any) -> tuple[str, str]:
        """The prompt for the last message, and that prompt followed by the answer."""
        prompt, text = self.render(messages[:-1], tools, prompt=True), self.render(messages, tools)
        if text.startswith(prompt):
            return prompt, text
        probed = self.render([*messages[:-1], {"role": "assistant", "content": PROBE}], tools)
        header = probed.partition(PROBE)[0].rstrip(" ")
        if text.startswith(header) and header != prompt:  # The template heads a stored answer in another way.
            return prompt, prompt + text[len(header) :]
        shared = next((at for at, pair in enumerate(zip(prompt, text, strict=False)) if len({*pair}) > 1), 0)
        return text[:shared], text

    def _check_nothing_lost(self, messages: list[dict[str, Any]], tools: Any, text: str) -> None:
        for index, message in enumerate(messages):
            if any(call["function"]["name"] not in text for call in message.get("tool_calls") or []):
                raise LostMessageError("the chat template leaves out a tool call")
            content = message["content"].strip()
            if content not in text and json.dumps(content, ensure_ascii=False)[1:-1] not in text:
                probed = [*messages[:index], {**message, "content": PROBE}, *messages[index + 1 :]]
                if PROBE not in self._render_turn(probed, tools)[1]:
                    raise LostMessageError(
                        f"the chat template leaves out a message from the {message['role']}"
                    )
        if tools and self.render(messages, tools) == self.render(messages):
            raise LostMessageError("the chat template leaves out the list of tools")

    def _label(self, text: str, spans: list[tuple[int, int]]) -> dict[str, list[int]]:
        # The template has written any start token already.
        encoded = self.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        labels = [IGNORED] * len(encoded["input_ids"])
        for start, end in spans:
            for index, (first, last) in enumerate(encoded["offset_mapping"]):
                if first < end and last > start:
                    labels[index] = encoded["input_ids"][index]
        return {"input_ids": encoded["input_ids"], "labels": labels}


def encode_rows(rows: list[dict[str, Any]], encoder: RowEncoder) -> list[dict[str, list[int]]]:
    sequences = []
    refused: dict[str, int] = {}
    for row in rows:
        try:
            sequences += encoder(row)
        except ValueError as error:
            refused[str(error)] = refused.get(str(error), 0) + 1
    for reason, count in refused.items():
        print(f"Left out {count:,} of {len(rows):,} rows: {reason}.")
    if endless := sum(set(encoder.stop_ids).isdisjoint(sequence["labels"]) for sequence in sequences):
        print(
            f"⚠️ {endless:,} sequences train no stop token. If that is most, the model will not learn to stop."
        )
    if rows and not sequences:
        raise RuntimeError(f"No row suits this model: {next(iter(refused))}.")
    return sequences


def cut_sequence(sequence: dict[str, list[int]], max_length: int, split: bool) -> list[dict[str, list[int]]]:
    """The start of a sequence, or with `split` all of it in pieces. A piece with nothing to train is left out."""
    starts = range(0, len(sequence["labels"]) if split else 1, max_length)
    pieces = [
        {name: values[start : start + max_length] for name, values in sequence.items()} for start in starts
    ]
    return [piece for piece in pieces if any(label != IGNORED for label in piece["labels"][1:])]


def cut_sequences(
    sequences: list[dict[str, list[int]]], max_length: int, name: str, split: bool
) -> list[dict[str, list[int]]]:
    pieces = [cut_sequence(sequence, max_length, split) for sequence in sequences]
    kept = [piece for group in pieces for piece in group]
    long = sum(len(sequence["labels"]) > max_length for sequence in sequences)
    print(f"{name}: {len(kept):,} sequences, {sum(len(piece['labels']) for piece in kept):,} tokens.")
    if long and split:
        print(f"  {long:,} texts over {max_length:,} tokens are split into pieces.")
    elif long:
        empty = pieces.count([])
        print(f"  Over {max_length:,} tokens: {long - empty:,} are cut and lose their stop token,", end=" ")
        print(f"and {empty:,} are left out because no answer remains.")
    if sequences and not kept:
        raise RuntimeError(f"The prompts alone fill max_length={max_length}. Raise it in the settings.")
    return kept


def split_by_role(sequence: dict[str, list[int]], encoder: RowEncoder) -> list[tuple[str, str]]:
    """A sequence as stretches of text, each marked "context", "trained" or "stop"."""
    stretches: list[tuple[str, list[int]]] = []
    for token, label in zip(sequence["input_ids"], sequence["labels"], strict=True):
        role = "context" if label == IGNORED else "stop" if token in encoder.stop_ids else "trained"
        if not stretches or stretches[-1][0] != role:
            stretches.append((role, []))
        stretches[-1][1].append(token)
    return [(role, encoder.tokenizer.decode(ids)) for role, ids in stretches]


def colour_sequence(sequence: dict[str, list[int]], encoder: RowEncoder) -> str:
    colours = {"context": "\033[90m", "trained": "\033[32m", "stop": "\033[1;31m"}
    return "".join(f"{colours[role]}{text}\033[0m" for role, text in split_by_role(sequence, encoder))
