"""Rows as the model will see them: how long they are, and which ones its template cannot hold."""

import heapq
import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..helpers.reading.rows import add_system_prompt
from ..helpers.reading.types import Message, Row
from ..helpers.tokens.encoders import ANSWERS, IGNORED, Encoder, LostMessageError

SAMPLE_ROWS = 3000
SAMPLE_CHARACTERS = 1_500_000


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


def messages_of(row: Row) -> list[Message]:
    """Every message of a row, whatever its shape."""
    return row.get("messages") or [
        *row.get("prompt", ()),
        *(each for part in ANSWERS for each in row.get(part, ())),
    ]


def count_characters(row: Row) -> int:
    """Of the row's longest sequence."""
    if "text" in row:
        return len(row["text"])
    parts = [row.get("messages") or row.get("prompt", []), *(row.get(part, []) for part in ANSWERS)]
    opening, *answers = (sum(len(message["content"]) for message in part) for part in parts)
    return opening + max(answers)


def measure_rows(
    rows: Sequence[Row], numbers: Sequence[int], encoder: Encoder, system_prompt: str
) -> Lengths:
    sizes = [count_characters(row) for row in rows]
    affordable = max(20, min(SAMPLE_ROWS, SAMPLE_CHARACTERS * len(rows) // max(1, sum(sizes))))
    sample = set(random.Random(0).sample(range(len(rows)), min(affordable, len(rows))))
    largest = heapq.nlargest(5, range(len(rows)), key=sizes.__getitem__)
    # Tool calls are rare in some data, and are what templates lose.
    with_tools = [index for index, row in enumerate(rows) if _uses_tools(row)][:20]
    lengths = Lengths(rows=len(sample), paired=bool(rows) and "chosen" in rows[0])
    unknown_id = encoder.tokenizer.convert_tokens_to_ids("<unk>")
    for index in sorted({*sample, *largest, *with_tools}):
        try:
            sequences = encoder(add_system_prompt([rows[index]], system_prompt)[0])
        except ValueError as error:
            failures = lengths.lost if isinstance(error, LostMessageError) else lengths.refused
            failures.setdefault(str(error), []).append(numbers[index])
            continue
        if unknown_id is not None and any(unknown_id in sequence["input_ids"] for sequence in sequences):
            text = " ".join(message["content"] for message in messages_of(rows[index]))
            if unknown := encoder.tokenizer.unknown_characters(text):
                lengths.unknown[numbers[index]] = unknown
        for sequence in sequences:
            labels = sequence["labels"]
            lengths.longest = max(lengths.longest, len(labels))
            if index in sample:
                first = next((at for at, label in enumerate(labels) if label != IGNORED), len(labels))
                stop = next((at for at in reversed(range(len(labels))) if labels[at] in encoder.stop_ids), -1)
                lengths.sequences.append(Measured(numbers[index], len(labels), first, stop))
    return lengths


def _uses_tools(row: Row) -> bool:
    return "tools" in row or any("tool_calls" in message for message in messages_of(row))
