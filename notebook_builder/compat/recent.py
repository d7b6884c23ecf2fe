"""The released `catalog.recent`. The package itself now uses cachetools and functools."""

import math
from collections.abc import Callable, Hashable
from threading import Lock
from typing import Generic, TypeVar

from cachetools import TLRUCache, cached

Value = TypeVar("Value")


class Recent(Generic[Value]):
    def __init__(self, size: int, lifetime: Callable[[Value], float] = lambda _: math.inf) -> None:
        kept: TLRUCache[Hashable, Value] = TLRUCache(size, lambda _, value, now: now + lifetime(value))
        self._get = cached(kept, key=lambda key, _: key, lock=Lock())(lambda _, make: make())

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        return self._get(key, make)
