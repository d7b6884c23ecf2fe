"""Packs that are shorter than the longest row."""

from datasets import Dataset, concatenate_datasets
from trl import SFTConfig, pack_dataset

from .encoders import Tokens


def pack_by_length(rows: list[Tokens], config: SFTConfig, length: int) -> Dataset | None:
    """Pack the rows into a data set for SFTTrainer.

    Packs of at most `length` tokens need no recomputing. Only longer rows go into longer ones.
    """
    if not rows:
        return None
    if not config.packing:
        return Dataset.from_list(rows)
    short, long = ([row for row in rows if (len(row["labels"]) > length) == over] for over in (False, True))
    groups = (short, min(length, config.max_length)), (long, config.max_length)
    return concatenate_datasets([pack_dataset(Dataset.from_list(own), size) for own, size in groups if own])
