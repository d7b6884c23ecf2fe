"""Rows that open with a prompt, as the examples that preferences and rewards train on."""

from typing import Literal, cast

from ..io.rows import convert_each
from ..io.types import Row
from .encoders import ANSWERS, IGNORED, Encoder
from .sequences import colour_sequence

AnswerIds = Literal["chosen_ids", "rejected_ids", "completion_ids"]
ANSWER_IDS: tuple[AnswerIds, ...] = ("chosen_ids", "rejected_ids", "completion_ids")


class Example(Row, total=False):
    """A row with its tokens, under TRL's names."""

    prompt_ids: list[int]
    chosen_ids: list[int]
    rejected_ids: list[int]
    completion_ids: list[int]


def encode_examples(rows: list[Row], encoder: Encoder) -> list[Example]:
    """Each row with the tokens of its prompt and of any answers."""
    examples = []
    for row, sequences in convert_each(rows, lambda row: (row, encoder(row))):
        start = sequences[0]["labels"].count(IGNORED)
        example = cast(Example, {**row, "prompt_ids": sequences[0]["input_ids"][:start]})
        keys = [key for name, key in zip(ANSWERS, ANSWER_IDS, strict=True) if name in row]
        for key, sequence in zip(keys, sequences, strict=False):
            example[key] = sequence["input_ids"][start:]
        examples.append(example)
    return examples


def example_length(example: Example) -> int:
    """Of the prompt with its longest answer."""
    return len(example["prompt_ids"]) + max(len(example.get(key, [])) for key in ANSWER_IDS)


def cut_examples(examples: list[Example], max_length: int, name: str) -> list[Example]:
    """Answers are cut at the end. An example that then has nothing to learn from is left out."""
    kept, cut = [], 0
    for whole in examples:
        example, left = whole.copy(), max_length - len(whole["prompt_ids"])
        for key in ANSWER_IDS:
            if key in example:
                example[key] = example[key][:left]
        if left > 0 and example.get("chosen_ids", 0) != example.get("rejected_ids"):
            kept.append(example)
            cut += example != whole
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


def colour_row(row: Row, encoder: Encoder) -> str:
    """Each of a row's answers under a heading, or the prompt alone."""
    if "completion" in row:
        headings = ["Good" if row["label"] else "Bad"]
    else:
        headings = ["Chosen", "Rejected"] if "chosen" in row else ["Prompt"]
    shown = zip(headings, encoder(row), strict=True)
    return "\n".join(f"\n{heading}:\n{colour_sequence(sequence, encoder)}" for heading, sequence in shown)
