"""Decoding a clip as Whisper hears it: one channel, at 16,000 samples a second."""

import io

import numpy
import soundfile
import soxr
from numpy.typing import NDArray

from ..io.types import Media

SAMPLE_RATE = 16_000
MAX_SECONDS = 30


def read_samples(content: bytes) -> tuple[NDArray[numpy.float32], int]:
    """In one channel, with their rate. Raises ValueError with what is wrong."""
    try:
        with soundfile.SoundFile(io.BytesIO(content)) as file:
            rate = file.samplerate
            if (seconds := file.frames / rate) > MAX_SECONDS:
                limit = f"and Whisper hears {MAX_SECONDS} at most (split it, and its transcript with it)"
                raise ValueError(f"lasts {seconds:,.1f} seconds, {limit}")
            if rate * file.channels > 3_000_000:
                raise ValueError("has more samples a second than any recording")
            samples = file.read(file.frames, dtype="float32", always_2d=True).mean(axis=1)
    except RuntimeError:
        raise ValueError("is broken, or is not WAV, FLAC, MP3 or OGG") from None
    if not len(samples) or not numpy.isfinite(samples).all():
        raise ValueError("holds no sound")
    return samples, rate


def open_audio(content: bytes) -> NDArray[numpy.float32]:
    """A clip's samples, in one channel at 16 kHz."""
    return soxr.resample(*read_samples(content), SAMPLE_RATE)


def check_audio(content: bytes) -> tuple[bytes, Media]:
    """Check an audio file for a MediaStore.

    Returns the bytes to keep, and the clip's length.
    """
    return content, {"seconds": round(len(open_audio(content)) / SAMPLE_RATE, 2)}
