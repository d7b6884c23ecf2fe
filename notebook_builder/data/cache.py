"""What the app remembers, so that an edit in the form repeats only the steps that it affects.

A file is known by its content. What is made from it is known by its identity, so the steps that follow a cached
one are cached too.
"""

import hashlib
from collections.abc import Callable, Hashable
from pathlib import Path
from threading import Lock
from typing import ParamSpec, TypeVar

from cachetools import Cache, LRUCache, cached
from cachetools.keys import hashkey

from lora_kit.io.archives import Archive
from lora_kit.io.table import MAX_FILE_BYTES, FileError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_caches: list[tuple[Cache, Lock]] = []


def remembered(
    cache: int | Cache, key: Callable[..., Hashable] = hashkey
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """A number stands for a cache of that many latest results. `key` takes the function's arguments."""
    cache, lock = LRUCache(cache) if isinstance(cache, int) else cache, Lock()
    _caches.append((cache, lock))
    return cached(cache, key, lock)


def forget_all() -> None:
    for cache, lock in _caches:
        with lock:
            cache.clear()


def content_key(path: Path) -> Hashable:
    """Equal for a file's copies of the same name. A folder may be too large to hash, and goes by its listing."""
    try:
        if path.is_dir():
            files = (member for member in Archive(path).members.values() if isinstance(member, Path))
            return path.resolve(), hash(tuple(map(_version, files)))
        if path.is_file() and path.stat().st_size <= MAX_FILE_BYTES:
            return path.name, _digest(path)
        return _version(path)
    except (FileError, OSError) as error:
        return path.absolute(), str(error)


def _version(path: Path) -> Hashable:
    status = path.stat()
    return path.absolute(), status.st_size, status.st_mtime_ns


@remembered(64, key=_version)
def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
