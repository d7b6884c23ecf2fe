"""Rows as the model will see them: how long they are, and which ones its template cannot hold."""

import heapq
import math
import random
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from lora_kit.io.notes import count_of, list_numbers
from lora_kit.io.rows import add_system_prompt, messages_of
from lora_kit.io.types import Row
from lora_kit.tokens.encoders import ANSWERS, IGNORED, Encoder, LostMessageError, Tokens, answer_positions
from lora_kit.tokens.sharing import measure_sharing

SAMPLE_ROWS = 3000
SAMPLE_CHARACTERS = 1_500_000
SAMPLE_TOKENS = 800_000
RARE_ROWS = 20  # Rows with tools or reasoning that are tried besides the sample.
# Each answer is rendered with all that precedes it, so a conversation costs its answers times its characters.
COSTLY_CHARACTERS = 200_000
THINNED_ANSWERS = 8


class Measured(NamedTuple):
    """One sequence. Positions count tokens from its start."""

    number: int  # Its row's line or row number.
    length: int
    first_trained: int
    last_stop: int  # -1 when no stop token is trained.


class Cuts(NamedTuple):
    """Row numbers, among the rows that were measured."""

    cut: list[int]
    lose_stop: list[int]
    nothing_left: list[int]


@dataclass(eq=False)
class Lengths:
    rows: int = 0  # How many were looked at; fewer than all when they were sampled.
    sequences: list[Measured] = field(default_factory=list)
    longest: int = 0  # Also from the rows with the most characters, which a sample would miss.
    refused: dict[str, list[int]] = field(default_factory=dict)
    lost: dict[str, list[int]] = field(default_factory=dict)
    evaluation: "Lengths | None" = None  # Of the rows of eval_source, which max_length cuts too.
    paired: bool = False  # Each row has two sequences: chosen, then rejected.
    unknown: dict[int, str] = field(default_factory=dict)  # By row number, characters not in the vocabulary.
    total: int = 0  # How many rows the sample was drawn from.
    besides: set[int] = field(default_factory=set)  # Numbers of the rows that were tried besides the sample.
    thinned: bool = False  # Some answers of long conversations stand for the others.
    sharing: dict[str, int] = field(default_factory=dict)  # See measure_sharing.
    has_turns: bool = False  # Some conversation is several sequences, which share a prefix.

    @property
    def estimated(self) -> bool:
        return self.rows < self.total or self.thinned

    def name_rows(self, numbers: Sequence[int], unit: str) -> str:
        """How many rows of the whole file these stand for, and which they are."""
        where = list_numbers(numbers, unit)
        if self.rows >= self.total:
            return f"{count_of(len(numbers), 'row')} ({where})"
        sampled = sum(number not in self.besides for number in numbers)
        estimate = max(len(numbers), round(sampled * self.total / self.rows))
        amount = f"about {estimate:,}" if sampled else f"at least {len(numbers):,}"
        return f"{amount} of {self.total:,} rows (an estimate from a sample of {self.rows:,}: {where})"

    def for_planning(self) -> list[int]:
        """A length for each sequence, or for each pair that of its longer side."""
        sizes = [sequence.length for sequence in self.sequences]
        sizes = list(map(max, sizes[::2], sizes[1::2])) if self.paired else sizes
        longest = max(self.longest, self.evaluation.longest if self.evaluation else 0)
        return [*sorted(sizes)[:-1], longest]

    def cuts(self, max_length: int) -> Cuts:
        """For prompts, pass the room that the completion leaves: the longer ones have nothing left."""
        long = [sequence for sequence in self.sequences if sequence.length > max_length]
        no_stop = [sequence for sequence in long if sequence.last_stop >= max_length]
        empty = [sequence for sequence in long if sequence.first_trained >= max_length]
        return Cuts(*(sorted({sequence.number for sequence in group}) for group in (long, no_stop, empty)))

    def histogram(self, bins: int) -> tuple[int, list[int]]:
        """The width of a bin in tokens, and the sequences in each."""
        width = math.ceil(max(sequence.length for sequence in self.sequences) / bins)
        counts = [0] * bins
        for sequence in self.sequences:
            counts[(sequence.length - 1) // width] += 1
        return width, counts


def count_characters(row: Row) -> int:
    """Of the row's longest sequence."""
    if "text" in row:
        return len(row["text"])
    if "messages" in row:
        return sum([len(message["content"]) for message in row["messages"]])
    parts = [row.get("prompt", []), *(row.get(part, []) for part in ANSWERS)]
    opening, *answers = (sum(len(message["content"]) for message in part) for part in parts)
    return opening + max(answers)


def costly_answers(row: Row) -> list[int]:
    """The places of the answers, if the row is a conversation that is too long to encode whole here."""
    messages = row.get("messages", [])
    if len(messages) <= 2 * THINNED_ANSWERS:
        return []
    with suppress(ValueError):
        turns = answer_positions(messages)
        # A template's marks take about 30 characters a message.
        cost = len(turns) * (count_characters(row) + 30 * len(messages))
        return turns if len(turns) > THINNED_ANSWERS and cost > COSTLY_CHARACTERS else []
    return []


def thin_answers(row: Row) -> tuple[Row, float]:
    """A costly row with a few evenly spread answers left to train, and how many each of those stands for."""
    if not (turns := costly_answers(row)):
        return row, 1
    kept = {turns[at * (len(turns) - 1) // (THINNED_ANSWERS - 1)] for at in range(THINNED_ANSWERS)}
    messages = list(row["messages"])
    for at in {*turns} - kept:
        messages[at] = {**messages[at], "weight": 0}
    return {**row, "messages": messages}, len(turns) / len(kept)


def measure_rows(
    rows: Sequence[Row], numbers: Sequence[int], encoder: Encoder, system_prompt: str
) -> Lengths:
    """A random sample, within a budget of tokens, and the rows that a sample would miss."""
    sizes = [count_characters(row) for row in rows]
    affordable = max(20, min(SAMPLE_ROWS, SAMPLE_CHARACTERS * len(rows) // max(1, sum(sizes))))
    sample = random.Random(0).sample(range(len(rows)), min(affordable, len(rows)))
    lengths = Lengths(paired=bool(rows) and "chosen" in rows[0], total=len(rows))
    tried: set[int] = set()
    encoded: list[list[list[int]]] = []  # The ids of each row's sequences.

    def try_rows(indices: list[int], budget: int, in_sample: bool) -> None:
        for index in indices:
            if budget > 0 and index not in tried:
                tried.add(index)
                [row] = add_system_prompt([rows[index]], system_prompt)
                encoded.append(_measure_row(row, numbers[index], encoder, lengths, in_sample))
                budget -= sum(map(len, encoded[-1]))

    try_rows(sample, SAMPLE_TOKENS, in_sample=True)
    try_rows(heapq.nlargest(5, range(len(rows)), key=sizes.__getitem__), SAMPLE_TOKENS // 4, in_sample=False)
    try_rows(_rare_rows(rows), SAMPLE_TOKENS // 4, in_sample=False)
    lengths.has_turns = not lengths.paired and any(len(own) > 1 for own in encoded)
    if items := [*filter(None, encoded)] if lengths.paired else [[ids] for own in encoded for ids in own]:
        lengths.sharing = measure_sharing(items, in_order=lengths.has_turns)
    lengths.sequences.sort(key=lambda sequence: sequence.number)
    for found in (*lengths.refused.values(), *lengths.lost.values()):
        found.sort()
    lengths.unknown = dict(sorted(lengths.unknown.items()))
    return lengths


def _measure_row(
    row: Row, number: int, encoder: Encoder, lengths: Lengths, in_sample: bool
) -> list[list[int]]:
    """Adds the row to `lengths`, and returns the ids of its sequences."""
    if in_sample:
        lengths.rows += 1
    else:
        lengths.besides.add(number)
    row, stands_for = thin_answers(row)
    try:
        sequences = encoder(row)
    except ValueError as error:
        failures = lengths.lost if isinstance(error, LostMessageError) else lengths.refused
        failures.setdefault(str(error), []).append(number)
        return []
    unknown_id = encoder.tokenizer.convert_tokens_to_ids("<unk>")
    if unknown_id is not None and any(unknown_id in sequence["input_ids"] for sequence in sequences):
        text = " ".join(message["content"] for message in messages_of(row))
        if unknown := encoder.tokenizer.unknown_characters(text):
            lengths.unknown[number] = unknown
    measured = [_measure_sequence(sequence, number, encoder) for sequence in sequences]
    lengths.longest = max(lengths.longest, *(sequence.length for sequence in measured))
    if in_sample and stands_for > 1 and len(measured) > 1:
        lengths.thinned = True
        lengths.sequences += [
            measured[int(at / stands_for)] for at in range(round(len(measured) * stands_for))
        ]
    elif in_sample:
        lengths.sequences += measured
    return [sequence["input_ids"] for sequence in sequences]


def _measure_sequence(sequence: Tokens, number: int, encoder: Encoder) -> Measured:
    labels = sequence["labels"]
    first = next((at for at, label in enumerate(labels) if label != IGNORED), len(labels))
    stop = next((at for at in reversed(range(len(labels))) if labels[at] in encoder.stop_ids), -1)
    return Measured(number, len(labels), first, stop)


def _rare_rows(rows: Sequence[Row]) -> list[int]:
    """A row for each kind of turn that templates lose or refuse."""
    first: dict[tuple[object, ...], int] = {}
    for index, row in enumerate(rows):
        for turn in messages_of(row):
            thinks = "</think>" in turn["content"]
            if len(turn) > 2 or thinks or "tools" in row or turn["role"] == "tool":
                calls, speaks = len(turn.get("tool_calls", ())), bool(turn["content"])
                first.setdefault((turn["role"], *turn, calls, speaks, thinks, "tools" in row), index)
    return list(dict.fromkeys(first.values()))[:RARE_ROWS]
