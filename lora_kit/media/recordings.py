"""Cutting long recordings into clips. Each is decoded once, onto the disk."""

from collections.abc import Iterator

import numpy

from ..io.archives import Archive
from .audio import MAX_HOURS, MAX_SECONDS, SAMPLE_RATE, TOO_MANY_HOURS, as_file, decode_stream
from .disk_files import DiskFiles

MAX_RECORDING_BYTES = 10_000_000_000
BYTES_A_SECOND = 2 * SAMPLE_RATE
SLACK_SECONDS = 1  # A last subtitle often stays a little longer than the sound.
SAME_LENGTH_SECONDS = 0.1


class Recordings:
    def __init__(self, archive: Archive, may_be_cut: bool) -> None:
        """`may_be_cut`: each file has one row, so it may be a clip that kept the times it had in its recording."""
        self.may_be_cut = may_be_cut
        self.archive, self.decoded, self.faults = archive, DiskFiles(), dict[str, str]()

    def cut(self, name: str, start: float, end: float) -> bytes:
        """That stretch as a WAV file, or nothing where it is the whole file. Raises ValueError."""
        seconds = self._length(name)
        fits = start < seconds and end <= seconds + SLACK_SECONDS
        if abs(seconds - (end - start)) < SAME_LENGTH_SECONDS or (self.may_be_cut and not fits):
            return b""
        if not fits:
            raise ValueError(f"ends after {seconds:,.1f} seconds, before its row does")
        if end - start > MAX_SECONDS:
            raise ValueError(f"has a stretch of over {MAX_SECONDS} seconds, the most that Whisper hears")
        part = slice(2 * round(start * SAMPLE_RATE), 2 * round(end * SAMPLE_RATE))
        return as_file(numpy.frombuffer(self.decoded.read(name, part), numpy.int16), "WAV")

    def _length(self, name: str) -> float:
        if name not in self.decoded and name not in self.faults:
            try:
                self.decoded.write(name, self._decode(name))
            except ValueError as fault:
                self.faults[name] = str(fault)
        if name in self.faults:
            raise ValueError(self.faults[name])
        return len(range(*self.decoded.spans[name])) / BYTES_A_SECOND

    def _decode(self, name: str) -> Iterator[bytes]:
        size = 0
        with self.archive.open(name, MAX_RECORDING_BYTES) as file:
            for piece in decode_stream(file):
                if (size := size + len(piece)) > MAX_HOURS * 3600 * BYTES_A_SECOND:
                    raise ValueError(TOO_MANY_HOURS)  # Its header did not say so.
                yield piece
