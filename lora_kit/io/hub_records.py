"""Fetching a Hub data set's records without downloading more of it than is needed."""

import random
from collections.abc import Mapping

import datasets
from datasets.utils.file_utils import xopen

from ..runtime.hub import TOKEN_ADVICE
from .hub_tables import hub_table
from .options import ReadOptions
from .splits import choose_split
from .table import FileError, Table
from .types import Record

MAX_CHARACTERS_TO_SAMPLE = 500_000_000
MAX_MEDIA_BYTES_TO_SAMPLE = 3_000_000_000


def read_hub_table(address: Mapping[str, str], options: ReadOptions, has_media: bool) -> Table:
    """`address` holds the path, name and split of load_dataset. Images and audio stay undecoded."""
    try:
        splits = datasets.load_dataset(address["path"], address.get("name"), streaming=True)
    except datasets.exceptions.DatasetNotFoundError as error:
        raise FileError(
            "dataset_not_shown", f"{error} A private or gated one needs a token. {TOKEN_ADVICE}"
        ) from None
    split = address.get("split") or choose_split(list(splits), options.evaluation, options.split_word)
    if split not in splits:
        raise FileError("no_such_split", f'It has the splits {", ".join(splits)}. Name one as split="...".')
    if not address.get("split"):
        print(f"Reading the split {split} of {address['path']}.")
    stream = splits[split]._resolve_features().decode(False) if has_media else splits[split]
    records = sample_stream(stream, options.max_rows, options.seed, has_media)
    if not records:
        raise FileError("no_rows", "It has no rows.")
    for record in records if has_media else ():
        for cell in record.values():
            _fetch_files(cell, address["path"])
    table = hub_table(records, stream.features.to_dict() if stream.features else {})
    table.unit = "sampled row" if options.max_rows else "row"
    return table


def sample_stream(
    stream: datasets.IterableDataset, limit: int | None, seed: int, has_media: bool = False
) -> list[Record]:
    """A random sample, since many data sets are sorted and their first rows would be all alike."""
    if limit is None and not has_media:
        return list(stream)
    batch_size, max_size = (1, MAX_MEDIA_BYTES_TO_SAMPLE) if has_media else (1000, MAX_CHARACTERS_TO_SAMPLE)
    chance, seen, size = random.Random(seed), 0, 0
    sample: list[Record] = []
    for shard in chance.sample(range(stream.num_shards), stream.num_shards):
        for batch in stream.shard(stream.num_shards, shard).iter(batch_size):
            for values in zip(*batch.values(), strict=True):
                seen += 1
                place = seen - 1 if limit is None or seen <= limit else chance.randrange(seen)
                if limit is None or place < limit:  # Reservoir sampling.
                    sample[place : place + 1] = [dict(zip(batch, values, strict=True))]
            size += _count_bytes(batch) if has_media else len(str(batch))
            if limit and seen >= limit and size > max_size:
                print(f"This data set is very large: the sample is from {seen:,} rows of random files.")
                return sample
    return sample


def _count_bytes(value: object) -> int:
    if isinstance(value, dict | list):
        return sum(map(_count_bytes, value.values() if isinstance(value, dict) else value))
    return len(value) if isinstance(value, bytes | str) else 0


def _fetch_files(cell: object, dataset_id: str) -> None:
    """Those that the data set keeps beside its table, in its own repository."""
    for file in cell if isinstance(cell, list) else [cell]:
        if not isinstance(file, dict) or file.get("bytes"):
            continue
        path = str(file.get("path"))
        if path.rpartition("::")[2].lower().startswith(f"hf://datasets/{dataset_id.lower()}@"):
            with xopen(path, "rb") as opened:
                file.update(bytes=opened.read(), path=path.partition("::")[0].rpartition("/")[2])
