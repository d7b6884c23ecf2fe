"""Telling splits by their names: those of a Hub data set, and the folders and tables of a zip."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

SPLIT_WORD = re.compile(
    r"(?<![a-z])(?:(train(?:ing)?)|test(?:ing)?|val(?:id|idation)?|eval(?:uation)?|dev)(?![a-z])"
)
FILLERS = re.compile(r"(set|data(set)?|images?|split)s?(?![a-z])")


class Splits(NamedTuple):
    level: int  # The place of the splits' names in each path.
    train: set[str]
    test: set[str]


def split_of(name: str) -> tuple[str, bool] | None:
    """What is left of a name without its split and its numbers, and whether that split is a test."""
    words = FILLERS.sub(" ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    if not (found := [*SPLIT_WORD.finditer(words)]):
        return None
    rest = words[: found[-1].start()] + words[found[-1].end() :]
    return re.sub(r"[\W\d_]", "", rest), not found[-1][1]


def find_splits(paths: Mapping[str, Sequence[str]]) -> Splits | None:
    """The outermost names that differ only in saying train or test. freight_train and crash_test do not."""
    for level in range(max(map(len, paths.values()), default=0)):
        found = {name: split_of(name) for name in {parts[level] for parts in paths.values() if parts[level:]}}
        sides = set(found.values())
        paired = {name: side[1] for name, side in found.items() if side and (side[0], not side[1]) in sides}
        if paired:
            within = {
                key: parts[level] for key, parts in paths.items() if parts[level:] and parts[level] in paired
            }
            test = {key for key, name in within.items() if paired[name]}
            return Splits(level, within.keys() - test, test)
    return None


def folder_splits(names: Iterable[str]) -> Splits | None:
    return find_splits({name: name.split("/")[:-1] for name in names})


def choose_split(names: Iterable[str], evaluation: bool = False, prefer: str = "sft") -> str | None:
    """The split whose name is closest to train, or to test. A data set's only split will do for either."""
    splits = list(names)
    for word in ("test", "val", "eval", "dev") if evaluation else ("train",):
        if found := [name for name in splits if word in name.lower()]:
            return min(found, key=lambda name: (name != word, prefer not in name, len(name)))
    return splits[0] if len(splits) == 1 else None
