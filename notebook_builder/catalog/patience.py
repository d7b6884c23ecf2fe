"""Bounds the wait for slow downloads, for a server whose visitor should get an answer without them."""

from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from threading import Lock
from time import monotonic
from typing import Generic, TypeVar

Result = TypeVar("Result")


@dataclass
class _Patience:
    seconds: float
    ran_out: bool = False


_patience: ContextVar[_Patience | None] = ContextVar("patience", default=None)


@contextmanager
def waiting_at_most(seconds: float) -> Iterator[None]:
    """For all downloads together. Outside it, each is waited for to its end."""
    token = _patience.set(_Patience(seconds))
    try:
        yield
    finally:
        _patience.reset(token)


def gave_up_waiting() -> bool:
    patience = _patience.get()
    return bool(patience and patience.ran_out)


class Downloads(Generic[Result]):
    """Each runs once however many wait for it, and goes on when they give up."""

    def __init__(self) -> None:
        self._threads, self._lock = ThreadPoolExecutor(64), Lock()
        self._under_way: dict[Hashable, Future[Result]] = {}

    def wait_for(self, key: Hashable, download: Callable[[], Result]) -> Result | None:
        """None when it takes too long."""
        if not (patience := _patience.get()):
            return download()
        with self._lock:
            self._under_way = {other: each for other, each in self._under_way.items() if not each.done()}
            if key not in self._under_way:
                self._under_way[key] = self._threads.submit(download)
            future = self._under_way[key]
        started = monotonic()
        try:
            return future.result(max(0, patience.seconds))
        except TimeoutError:
            patience.ran_out = True
            return None
        finally:
            patience.seconds -= monotonic() - started
