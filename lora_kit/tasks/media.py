"""What the tasks for images and for audio share."""

import json

import torch
from datasets import Dataset
from transformers import Trainer

from ..tokens.encoders import Tokens
from ..tokens.media_ids import media_in
from .supervised import SupervisedTask


class MediaTask(SupervisedTask):
    trainer_takes_max_length = False

    def dataset(self, items: list[Tokens]) -> Dataset:
        """Each row names its files by their checksums, so other files make another run."""
        return Dataset.from_list(
            [{**item, "media": json.dumps(media_in(item["input_ids"]))} for item in items]
        )

    def worst_batch(self, trainer: Trainer, size: int) -> torch.Tensor:
        row = max(trainer.train_dataset, key=lambda row: len(row["input_ids"]))
        return trainer.compute_loss(
            trainer.model, trainer._prepare_inputs(trainer.data_collator([row] * size))
        )
