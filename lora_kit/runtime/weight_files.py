"""Which of a repository's files transformers loads. Many hold the weights again, in another format or precision."""

import json
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path


def loaded_weight_files(names: Collection[str], fetch: Callable[[str], Path | None]) -> list[str]:
    """`fetch` gets a file by its name. It is needed only to tell several sets of shards apart."""
    for stem, suffix in (("model", "safetensors"), ("pytorch_model", "bin")):
        if (whole := f"{stem}.{suffix}") in names:
            return [whole]
        shard = re.compile(rf"{stem}(?:\.{suffix})?[-_]\d+(?:-of-(\d+))?\.{suffix}")
        shards = {name: found[1] for name in names if (found := shard.fullmatch(name))}
        index = f"{whole}.index.json"
        if len(set(shards.values())) != 1 and index in names and (file := fetch(index)):
            with suppress(AttributeError, KeyError, TypeError, ValueError):  # Loading names what is wrong.
                listed = set(json.loads(file.read_bytes())["weight_map"].values())
                return [name for name in names if name in listed]
        if shards:
            return list(shards)
    return []
