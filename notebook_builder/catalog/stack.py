"""The packages that a notebook installs."""

import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path


@cache
def _read(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def pinned_packages(extras: Iterable[str] = ()) -> list[str]:
    """The training stack, and the packages of each extra: a tracker's name, or a feature's."""
    core = [line for line in _read("stack.txt").splitlines() if line and not line.startswith("#")]
    optional = json.loads(_read("trackers.json")) | json.loads(_read("extras.json"))
    return [*core, *(pin for extra in extras for pin in optional[extra])]
