"""Bytes by key, on the disk, so that memory does not grow with the data."""

import mmap
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping
from threading import Lock


class DiskFiles(Mapping[str, bytes]):
    """All are in one temporary file, which the system deletes however the process ends."""

    def __init__(self) -> None:
        self.file, self.lock, self.size = tempfile.TemporaryFile(), Lock(), 0  # noqa: SIM115
        self.spans: dict[str, tuple[int, int]] = {}
        weakref.finalize(self, self.file.close)

    def write(self, key: str, pieces: Iterable[bytes]) -> None:
        with self.lock:
            self.file.seek(self.size)
            self.file.writelines(pieces)
            self.file.flush()
            self.spans[key], self.size = (self.size, self.file.tell()), self.file.tell()

    def read(self, key: str, part: slice = slice(None)) -> bytes:
        if not (span := range(*self.spans[key])[part]):
            return b""
        # A data loader's processes share the file's position, and a map needs none.
        with mmap.mmap(self.file.fileno(), 0, access=mmap.ACCESS_READ) as whole:
            return whole[span.start : span.stop]

    def clear(self) -> None:
        with self.lock:
            self.spans, self.size = {}, 0
            self.file.truncate(0)

    def __getitem__(self, key: str) -> bytes:
        return self.read(key)

    def __setitem__(self, key: str, content: bytes) -> None:
        if key not in self.spans:
            self.write(key, [content])

    def __contains__(self, key: object) -> bool:
        return key in self.spans

    def __iter__(self) -> Iterator[str]:
        return iter(self.spans)

    def __len__(self) -> int:
        return len(self.spans)

    def __reduce__(self) -> tuple[object, ...]:
        """For training on several GPUs, whose processes get the store as a pickle."""
        return DiskFiles, (), None, None, iter(self.items())
