"""Reading pictures or clips in the notebook: from a private file, or from a Hub data set."""

import random
import zipfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import datasets
from datasets.utils.file_utils import xopen

from ..io.archives import Archive
from ..io.files import read_records
from ..io.rewriting import with_paths
from ..io.rows import convert_each, sample_rows
from ..io.splits import choose_split
from ..io.table import Table
from ..io.types import Record, Row
from .columns import MediaKind, find_media, recognise_media
from .rows import from_media
from .store import MediaStore, take_media
from .tables import read_media_table

MAX_BYTES_TO_SAMPLE = 3_000_000_000


def read_media_rows(
    table: Table,
    kind: MediaKind,
    store: MediaStore,
    options: Mapping[str, str],
    archive: Archive | None = None,
) -> list[Row]:
    """Rows from a table of pictures or clips, whose columns are recognised first."""
    table = with_paths(table, options)
    for note in table.warnings + table.notes:
        print(note)
    for reason, numbers in table.broken.items():
        print(f"Left out {len(numbers):,} {table.unit}s, such as {numbers[:8]}: {reason}.")
    arguments = recognise_media_table(table, kind, options)
    print(f"Reading the rows with {arguments}")
    return convert_media(table, store, arguments, archive)


def recognise_media_table(table: Table, kind: MediaKind, options: Mapping[str, str]) -> dict[str, object]:
    """Which columns hold the files, the prompt and the answer."""
    table = with_paths(table, options)
    sample = table.records[:: len(table.records) // 200 + 1]
    found, columns = find_media(table.columns, sample, options.get("media_column", "auto"))
    if found != kind:
        raise RuntimeError(f"This model needs {kind}, and the columns {table.columns} hold none.")
    return recognise_media(table.columns, sample, kind, columns, **options)


def convert_media(
    table: Table, store: MediaStore, arguments: Mapping[str, object], archive: Archive | None = None
) -> list[Row]:
    """The table's records as rows, with their pictures or clips added to `store`."""
    convert = partial(from_media, take=partial(take_media, store, archive), **arguments)  # type: ignore[arg-type]
    return convert_each(with_paths(table, arguments).records, convert)


def open_media_file(
    path: str, limit: int | None, seed: int, evaluation: bool = False
) -> tuple[Table, Archive | None]:
    """A sample of the table in a zip, folder or file, and the archive that holds its pictures or clips."""
    place = Path(path).expanduser()
    archive = Archive(place) if place.is_dir() or zipfile.is_zipfile(place) else None
    table = read_media_table(archive, evaluation) if archive else read_records(place)
    table.records = sample_rows(table.records, limit, seed)
    return table, archive


def read_hub_media(dataset: dict[str, str], limit: int | None, seed: int, evaluation: bool = False) -> Table:
    """A random sample, since many data sets are sorted by their label. The files stay undecoded."""
    splits = datasets.load_dataset(dataset["path"], dataset.get("name"), streaming=True)
    split = dataset.get("split") or choose_split(list(splits), evaluation)
    if split not in splits:
        raise RuntimeError(f'{dataset["path"]} has the splits {", ".join(splits)}. Name one as split="...".')
    stream = splits[split]._resolve_features().decode(False)
    chance, seen, size, sample = random.Random(seed), 0, 0, list[Record]()
    shards = chance.sample(range(stream.num_shards), stream.num_shards)
    for record in (record for shard in shards for record in stream.shard(stream.num_shards, shard)):
        seen, size = seen + 1, size + _count_bytes(record)
        place = seen - 1 if limit is None or seen <= limit else chance.randrange(seen)  # Reservoir sampling.
        if limit is None or place < limit:
            sample[place : place + 1] = [record]
        if limit and seen >= limit and size > MAX_BYTES_TO_SAMPLE:
            print(f"This data set is very large: the sample is from {seen:,} rows of random files.")
            break
    for column, feature in stream.features.items():
        for record in sample:
            if isinstance(feature, datasets.ClassLabel):
                record[column] = dict[object, str](enumerate(feature.names)).get(record[column])
            else:
                _fetch_files(record[column], dataset["path"])
    return Table(list(stream.features), sample, list(range(1, len(sample) + 1)), "row")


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
