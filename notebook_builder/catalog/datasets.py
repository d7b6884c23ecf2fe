"""The Hub data sets that the form offers, with enough facts to build while the Hub is out of reach."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path


@dataclass(frozen=True)
class CatalogDataset:
    """None stands for a fact that is not published. `splits` and `columns` may be incomplete."""

    id: str
    use: str  # sft, preference, kto or grpo
    config: str
    splits: Mapping[str, int | None]  # Rows in each.
    columns: tuple[str, ...]
    licence: str | None
    mean_tokens: float | None  # Of a whole row, as published by ms-swift.
    max_tokens: int | None


@cache
def catalog_datasets() -> tuple[CatalogDataset, ...]:
    entries = json.loads(Path(__file__).with_suffix(".json").read_text(encoding="utf-8"))
    return tuple(CatalogDataset(**entry | {"columns": tuple(entry["columns"])}) for entry in entries)


def find_dataset(dataset_id: str) -> CatalogDataset | None:
    return next((entry for entry in catalog_datasets() if entry.id.lower() == dataset_id.lower()), None)
