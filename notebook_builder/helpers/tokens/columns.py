"""Encoded examples as the columns that each trainer reads."""

import random
from typing import Any

from datasets import Dataset


def pair_dataset(examples: list[dict[str, Any]]) -> Dataset:
    names = ("prompt_ids", "chosen_ids", "rejected_ids")
    return Dataset.from_dict({name: [example[name] for example in examples] for name in names})


def scoring_dataset(examples: list[dict[str, Any]]) -> Dataset:
    """A reward model reads each answer together with its prompt."""
    names = ("chosen_ids", "rejected_ids")
    return Dataset.from_dict({name: [row["prompt_ids"] + row[name] for row in examples] for name in names})


def kto_dataset(examples: list[dict[str, Any]], batch_size: int, seed: int) -> Dataset:
    """Shuffled, since KTO reads in order. Each also gets a neighbour's answer, to gauge the model's drift."""
    examples = random.Random(seed).sample(examples, len(examples))
    columns = {name: [row[name] for row in examples] for name in ("prompt_ids", "completion_ids", "label")}
    answers = columns["completion_ids"]
    batches = [answers[start : start + batch_size] for start in range(0, len(answers), batch_size)]
    others = [answer for batch in batches for answer in batch[-1:] + batch[:-1]]
    return Dataset.from_dict(columns | {"KL_completion_ids": others})


def prompt_dataset(examples: list[dict[str, Any]]) -> Dataset:
    """Reward functions get every column but the prompt as a keyword argument."""
    names = dict.fromkeys(name for example in examples for name in example)
    return Dataset.from_dict({name: [example.get(name, "") for example in examples] for name in names})


def seq2seq_dataset(sequences: list[dict[str, list[int]]]) -> Dataset:
    """The context goes to the encoder, and the trained tokens to the decoder."""
    starts = [sequence["labels"].count(-100) for sequence in sequences]
    read = [sequence["input_ids"][:start] for sequence, start in zip(sequences, starts, strict=True)]
    written = [sequence["labels"][start:] for sequence, start in zip(sequences, starts, strict=True)]
    return Dataset.from_dict({"input_ids": read, "labels": written})
