"""Fetching a Hub data set's records without downloading more of it than is needed."""

from collections.abc import Callable
from typing import Any

import datasets


def read_hub_records(dataset: dict[str, Any], limit: int | None, seed: int) -> list[dict[str, Any]]:
    """A random sample, since many data sets are sorted and their first rows would be all alike."""
    return _sample_stream(datasets.load_dataset(**dataset, streaming=True), limit, seed)


def _sample_stream(stream: Any, limit: int | None, seed: int) -> list[dict[str, Any]]:
    return list(stream if limit is None else stream.shuffle(seed=seed, buffer_size=50_000).take(limit))


def read_unseen_hub_records(
    dataset: dict[str, Any], limit: int | None, seed: int, choose_split: Callable[[list[str]], str | None]
) -> list[dict[str, Any]]:
    """For a data set that the app could not look at: finds the split, and names the classes."""
    splits = datasets.load_dataset(dataset["path"], dataset.get("name"), streaming=True)
    split = dataset.get("split") or choose_split(list(splits))
    if split not in splits:
        raise RuntimeError(f'{dataset["path"]} has the splits {", ".join(splits)}. Name one as split="...".')
    print(f"Reading the split {split} of {dataset['path']}.")
    records = _sample_stream(splits[split], limit, seed)
    for column, feature in (splits[split].features or {}).items():
        if isinstance(feature, datasets.ClassLabel):
            for record in records:
                record[column] = dict(enumerate(feature.names)).get(record[column])
    return records
