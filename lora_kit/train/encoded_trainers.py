"""TRL's trainers for preferences, given tokens in place of text."""

from datasets import Dataset
from trl import DPOTrainer, KTOTrainer


class AlreadyEncoded:
    def _prepare_dataset(self, dataset: Dataset, *_: object) -> Dataset:
        return dataset


class EncodedDPOTrainer(AlreadyEncoded, DPOTrainer):
    """TRL's DPOTrainer, which trains on the tokens that the notebook has shown and makes none of its own."""


class EncodedKTOTrainer(AlreadyEncoded, KTOTrainer):
    """TRL's KTOTrainer, which trains on the tokens that the notebook has shown and makes none of its own."""
