"""Every row that is left out, with its reason."""

from collections.abc import Iterator, Sequence

from lora_kit.io.rows import add_system_prompt
from lora_kit.tokens.encoders import IGNORED

from .lengths import thin_answers
from .records import Source
from .report import DataFacts


def left_out_in_reading(source: Source) -> list[tuple[int, str]]:
    return sorted((number, reason) for reason, numbers in source.left_out.items() for number in numbers)


def left_out_in_encoding(data: DataFacts, max_length: int) -> Iterator[tuple[int, str]]:
    """Encodes all the training rows, where the report makes do with a sample."""
    if not data.encoder or data.is_text:
        return
    room = max_length - data.completion_length
    for number, row in zip(data.selection.numbers, data.selection.rows, strict=True):
        try:
            sequences = data.encoder(thin_answers(add_system_prompt([row], data.system_prompt)[0])[0])
        except ValueError as reason:
            yield number, str(reason)
            continue
        if data.selection.train.shape == "prompts":
            fits = len(sequences[0]["labels"]) <= room
        else:
            fits = any(set(sequence["labels"][1:room]) - {IGNORED} for sequence in sequences)
        if not fits:
            yield number, f"its prompt leaves no room for an answer in {max_length:,} tokens"


def as_ranges(numbers: Sequence[int]) -> list[str]:
    """3, 4, 5 and 9 as "3–5" and "9"."""
    runs: list[list[int]] = []
    for number in sorted(set(numbers)):
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return [str(first) if first == last else f"{first}–{last}" for first, last in runs]
