"""Fetching a Hub data set's records without downloading more of it than is needed."""

import random
from collections.abc import Callable

import datasets

from ..runtime.hub import TOKEN_ADVICE
from .types import Record

MAX_CHARACTERS_TO_SAMPLE = 500_000_000


def read_hub_records(dataset: dict[str, str], limit: int | None, seed: int) -> list[Record]:
    """A random sample, since many data sets are sorted and their first rows would be all alike."""
    try:
        return _sample_stream(datasets.load_dataset(**dataset, streaming=True), limit, seed)
    except datasets.exceptions.DatasetNotFoundError as error:
        raise RuntimeError(f"{error} A private or gated one needs a token. {TOKEN_ADVICE}") from None


def _sample_stream(stream: datasets.IterableDataset, limit: int | None, seed: int) -> list[Record]:
    if limit is None:
        return list(stream)
    chance, seen, characters = random.Random(seed), 0, 0
    sample: list[Record] = []
    for shard in chance.sample(range(stream.num_shards), stream.num_shards):
        for batch in stream.shard(stream.num_shards, shard).iter(1000):
            for values in zip(*batch.values(), strict=True):
                seen += 1
                place = seen - 1 if seen <= limit else chance.randrange(seen)  # Reservoir sampling.
                if place < limit:
                    sample[place : place + 1] = [dict(zip(batch, values, strict=True))]
            characters += len(str(batch))
            if characters > MAX_CHARACTERS_TO_SAMPLE and seen >= limit:
                print(f"This data set is very large: the sample is from {seen:,} rows of random files.")
                return sample
    return sample


def read_unseen_hub_records(
    dataset: dict[str, str], limit: int | None, seed: int, choose_split: Callable[[list[str]], str | None]
) -> list[Record]:
    """For a data set that the app could not look at: finds the split, and names the classes."""
    splits = datasets.load_dataset(dataset["path"], dataset.get("name"), streaming=True)
    split = dataset.get("split") or choose_split(list(splits))
    if split not in splits:
        raise RuntimeError(f'{dataset["path"]} has the splits {", ".join(splits)}. Name one as split="...".')
    print(f"Reading the split {split} of {dataset['path']}.")
    records = _sample_stream(splits[split], limit, seed)
    for column, feature in (splits[split].features or {}).items():
        if isinstance(feature, datasets.ClassLabel):
            names: dict[object, str] = dict(enumerate(feature.names))
            for record in records:
                record[column] = names.get(record[column])
        elif isinstance(listed := getattr(feature, "feature", None), datasets.ClassLabel):
            for record in records:
                record[column] = record[column] and listed.int2str(record[column])
    return records
