"""Choosing a Hub data set's split by its name."""

from collections.abc import Iterable


def choose_split(names: Iterable[str], evaluation: bool = False, prefer: str = "sft") -> str | None:
    """The split whose name is closest to train, or to test. A data set's only split will do for either."""
    splits = list(names)
    for word in ("test", "val", "eval", "dev") if evaluation else ("train",):
        if found := [name for name in splits if word in name.lower()]:
            return min(found, key=lambda name: (name != word, prefer not in name, len(name)))
    return splits[0] if len(splits) == 1 else None
