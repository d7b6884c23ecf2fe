"""A small cache for results that the page asks for again on every edit."""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Recent(Generic[Value]):
    """Keeps the `size` values used last, each for as many seconds as `lifetime` gives it."""

    def __init__(self, size: int, lifetime: Callable[[Value], float] = lambda _: math.inf) -> None:
        self._size, self._lifetime = size, lifetime
        self._entries: OrderedDict[Hashable, tuple[Value, float]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        with self._lock:
            if kept := self._entries.get(key):
                value, made_at = kept
                if time.monotonic() - made_at < self._lifetime(value):
                    self._entries.move_to_end(key)
                    return value
        value = make()  # Outside the lock, so that one user's large file holds up no other.
        with self._lock:
            self._entries[key] = value, time.monotonic()
            self._entries.move_to_end(key)
            while len(self._entries) > self._size:
                self._entries.popitem(last=False)
        return value
