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
# No markers at all: the answer continues the prompt.
PLAIN = (
    "{% for message in messages %}{{ message.content }}{{ '\\n\\n' if message.role == 'system' }}"
    "{{ eos_token if message.role == 'assistant' }}{% endfor %}"
)
ANSWERS = ("chosen", "rejected", "completion")


class LostMessageError(ValueError):
    """The chat template leaves part of a conversation out."""


def use_chatml(tokenizer: Any) -> None:
    _use_template(tokenizer, CHATML)


def use_no_template(tokenizer: Any) -> None:
    _use_template(tokenizer, PLAIN)


def _use_template(tokenizer: Any, template: str) -> None:
    starts_with_bos = tokenizer("a")["input_ids"] != tokenizer("a", add_special_tokens=False)["input_ids"]
    tokenizer.chat_template = "{{ bos_token }}" * bool(starts_with_bos and tokenizer.bos_token) + template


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
        if "prompt" in row:
            return self._after_prompt(row["prompt"], [row[name] for name in ANSWERS if name in row])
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

    def _after_prompt(self, prompt: list[dict[str, Any]], answers: list[Any]) -> list[dict[str, list[int]]]:
        """A sequence for each answer, all trained from the same token on. With no answer, the prompt alone."""
        text = self.render(prompt, prompt=True)
        asked = self._label(text, [])
        if not answers:
            self._check_nothing_lost(prompt, None, text)
            return [asked]
        wholes = [self({"messages": [*prompt, *answer]}, "last")[0]["input_ids"] for answer in answers]
        columns = list(zip(asked["input_ids"], *wholes, strict=False))
        start = next((at for at, ids in enumerate(columns) if len({*ids}) > 1), len(columns))
        return [{"input_ids": ids, "labels": [IGNORED] * start + ids[start:]} for ids in wholes]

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


class Seq2SeqEncoder(RowEncoder):
    """For an encoder-decoder model, which has no chat template. It reads the context and writes the rest."""

    def __init__(self, tokenizer: Any, train_on: str = "assistant") -> None:
        self.tokenizer, self.train_on, self.template_kwargs = tokenizer, train_on, {}
        self.stop_token = tokenizer.eos_token
        self.stop_ids = [tokenizer.convert_tokens_to_ids(tokenizer.eos_token)]

    def __call__(self, row: dict[str, Any], train_on: str = "") -> list[dict[str, list[int]]]:
        messages = row.get("messages", [])
        if "tools" in row or any("tool_calls" in message for message in messages):
            raise LostMessageError("an encoder-decoder model has no form for tools")
        turns = [index for index, message in enumerate(messages) if index and message["role"] == "assistant"]
        if not turns:
            raise ValueError("it has no answer to a prompt")
        sequences = []
        for turn in turns if (train_on or self.train_on) == "assistant" else turns[-1:]:
            read = self.tokenizer("\n\n".join(message["content"] for message in messages[:turn]))["input_ids"]
            written = self.tokenizer(messages[turn]["content"])["input_ids"]
            sequences.append({"input_ids": read + written, "labels": [IGNORED] * len(read) + written})
        return sequences


def _encode_each(rows: list[dict[str, Any]], encoder: RowEncoder) -> list[tuple[dict[str, Any], list[Any]]]:
    encoded = []
    refused: dict[str, int] = {}
    for row in rows:
        try:
            encoded.append((row, encoder(row)))
        except ValueError as error:
            refused[str(error)] = refused.get(str(error), 0) + 1
    for reason, count in refused.items():
        print(f"Left out {count:,} of {len(rows):,} rows: {reason}.")
    if rows and not encoded:
        raise RuntimeError(f"No row suits this model: {next(iter(refused))}.")
    return encoded


def encode_rows(rows: list[dict[str, Any]], encoder: RowEncoder) -> list[dict[str, list[int]]]:
    sequences = [sequence for _, group in _encode_each(rows, encoder) for sequence in group]
    if endless := sum(set(encoder.stop_ids).isdisjoint(sequence["labels"]) for sequence in sequences):
        print(
            f"⚠️ {endless:,} sequences train no stop token. If that is most, the model will not learn to stop."
        )
    return sequences


def encode_examples(rows: list[dict[str, Any]], encoder: RowEncoder) -> list[dict[str, Any]]:
    """Each row with `prompt_ids`, and the tokens of each of its answers, under TRL's names."""
    examples = []
    for row, sequences in _encode_each(rows, encoder):
        start = sequences[0]["labels"].count(IGNORED)
        names = [f"{name}_ids" for name in ANSWERS if name in row]
        answers = {
            name: sequence["input_ids"][start:] for name, sequence in zip(names, sequences, strict=False)
        }
        examples.append({**row, "prompt_ids": sequences[0]["input_ids"][:start], **answers})
    return examples


def cut_examples(examples: list[dict[str, Any]], max_length: int, name: str) -> list[dict[str, Any]]:
    """Answers are cut at the end. An example that then has nothing to learn from is left out."""
    kept, cut = [], 0
    for example in examples:
        room = max_length - len(example["prompt_ids"])
        answers = {key: example[key][:room] for answer in ANSWERS if (key := f"{answer}_ids") in example}
        if room > 0 and answers.get("chosen_ids", 0) != answers.get("rejected_ids"):
            kept.append(example | answers)
            cut += kept[-1] != example
    print(f"{name}: {len(kept):,} examples.")
    if cut:
        print(f"  {cut:,} have an answer that is cut at {max_length:,} tokens.")
    if gone := len(examples) - len(kept):
        print(
            f"  {gone:,} are left out: the prompt leaves no room for an answer, or both answers are the same."
        )
    if examples and not kept:
        raise RuntimeError("No example is left. Raise the max length in the settings.")
    return kept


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


def colour_row(row: dict[str, Any], encoder: RowEncoder) -> str:
    """A row with a prompt: each of its answers under a heading, or the prompt alone."""
    kinds = ["Good" if row["label"] else "Bad"] if "completion" in row else ["Chosen", "Rejected"]
    headings = kinds if row.keys() & set(ANSWERS) else ["Prompt"]
    shown = zip(headings, encoder(row), strict=True)
    return "\n".join(f"\n{heading}:\n{colour_sequence(sequence, encoder)}" for heading, sequence in shown)
