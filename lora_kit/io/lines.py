"""The lines of a text, without holding a large file both as lines and as records."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import overload


class Lines(Sequence[str]):
    """Each ends with a newline. Of the pieces, which hold whole lines, one at a time is split."""

    def __init__(self, pieces: list[str]) -> None:
        self.pieces = pieces
        counts = (piece.count("\n") + (not piece.endswith("\n")) for piece in pieces)
        self.starts = [0, *accumulate(counts)]
        self.start = 0
        self.split: list[str] = []

    def __len__(self) -> int:
        return self.starts[-1]

    @overload
    def __getitem__(self, at: int) -> str: ...

    @overload
    def __getitem__(self, at: slice) -> list[str]: ...

    def __getitem__(self, at: int | slice) -> str | list[str]:
        if isinstance(at, slice):
            return [self[index] for index in range(len(self))[at]]
        if not 0 <= at - self.start < len(self.split):
            piece = bisect_right(self.starts, at) - 1
            # splitlines would also split at U+2028.
            self.start, self.split = self.starts[piece], self.pieces[piece].removesuffix("\n").split("\n")
        return self.split[at - self.start] + "\n"
