"""What the trainers of pictures and of speech share: their data set, and a trial of their worst batch."""

import json

import torch
from datasets import Dataset
from transformers import Trainer

from ..tokens.encoders import Tokens
from ..tokens.media_ids import media_in


def media_dataset(sequences: list[Tokens]) -> Dataset:
    """Each row names its files by their checksums, so other files make another run."""
    rows = [{**sequence, "media": json.dumps(media_in(sequence["input_ids"]))} for sequence in sequences]
    return Dataset.from_list(rows)


def longest_with_media(trainer: Trainer, size: int) -> torch.Tensor:
    """A trial for fit_in_memory: the loss of `size` copies of the longest row with its pictures or clip."""
    row = max(trainer.train_dataset, key=lambda row: len(row["input_ids"]))
    return trainer.compute_loss(trainer.model, trainer._prepare_inputs(trainer.data_collator([row] * size)))
