"""Decoding a clip as Whisper hears it: one channel, at 16,000 samples a second."""

import io
from collections.abc import Iterator
from typing import IO

import numpy
import soundfile
import soxr
from numpy.typing import NDArray

from ..io.types import Media

SAMPLE_RATE = 16_000
MAX_SECONDS = 30
MAX_HOURS = 24  # Of a recording that is cut into clips.
TOO_MANY_HOURS = f"lasts over {MAX_HOURS} hours, the limit"
FULL_SCALE = 2**15  # Of 16-bit samples.
TOO_LONG = f"and Whisper hears {MAX_SECONDS} at most (put its subtitles beside it, or give each row a start and an end)"
UNREADABLE = "is broken, or is not WAV, FLAC, MP3, OGG, M4A or AAC"
# FFmpeg also knows playlists, which would make it open other files and addresses.
CONTAINERS = "wav,w64,aiff,caf,flac,mp3,ogg,aac,mov,matroska,asf,amr"
STREAMED_WAV = 0x7FFF0000  # A program that cannot know the size writes at least this.

Samples = NDArray[numpy.float32]


def decode_stream(file: IO[bytes]) -> Iterator[bytes]:
    """Any format through FFmpeg, a few seconds at a time, as 16-bit samples. Raises ValueError."""
    import av

    try:
        with av.open(file, "r", options={"format_whitelist": CONTAINERS}, metadata_errors="ignore") as source:
            if (source.duration or 0) / av.time_base > MAX_HOURS * 3600:
                raise OverflowError
            resampler = av.AudioResampler("s16", "mono", SAMPLE_RATE, frame_size=4 * SAMPLE_RATE)
            for frame in source.decode(audio=0):
                frame.pts = None  # Gaps in the timestamps must not shift the samples.
                yield from (each.to_ndarray().tobytes() for each in resampler.resample(frame))
            yield from (each.to_ndarray().tobytes() for each in resampler.resample(None))
    except (av.FFmpegError, IndexError, ValueError):
        raise ValueError(UNREADABLE) from None
    except OverflowError:
        raise ValueError(TOO_MANY_HOURS) from None


def _decode_other(content: bytes) -> Samples:
    """What libsndfile does not know, such as M4A."""
    decoded = b""
    for piece in decode_stream(io.BytesIO(content)):
        decoded += piece
        if len(decoded) > 2 * SAMPLE_RATE * (MAX_SECONDS + 0.1):  # An encoder pads the end.
            raise ValueError(f"lasts over {MAX_SECONDS} seconds, {TOO_LONG}")
    return (numpy.frombuffer(decoded, numpy.int16) / FULL_SCALE).astype(numpy.float32)


def _decode(file: soundfile.SoundFile) -> Samples:
    if (seconds := file.frames / file.samplerate) > MAX_SECONDS:
        raise ValueError(f"lasts {seconds:,.1f} seconds, {TOO_LONG}")
    if file.samplerate * file.channels > 3_000_000:
        raise ValueError("has more samples a second than any recording")
    try:
        channels = file.read(file.frames, dtype="float32", always_2d=True)
    except RuntimeError:
        raise ValueError(UNREADABLE) from None
    mono = channels @ numpy.full(file.channels, 1 / file.channels, numpy.float32)
    return mono if file.samplerate == SAMPLE_RATE else soxr.resample(mono, file.samplerate, SAMPLE_RATE)


def open_audio(content: bytes) -> Samples:
    """A clip's samples, in one channel at 16 kHz. Raises ValueError with what is wrong."""
    declared = int.from_bytes(content[4:8], "little") if content.startswith(b"RIFF") else 0
    if 1.02 * len(content) + 100 < declared < STREAMED_WAV:
        raise ValueError(f"is cut off after {len(content) / declared:.0%} of its length (copy it again)")
    try:
        with soundfile.SoundFile(io.BytesIO(content)) as file:
            samples = _decode(file)
    except soundfile.LibsndfileError:
        samples = _decode_other(content)
    if not len(samples) or not numpy.isfinite(samples).all():
        raise ValueError("holds no sound")
    return samples


def as_file(samples: NDArray[numpy.int16], format: str) -> bytes:
    soundfile.write(file := io.BytesIO(), samples, SAMPLE_RATE, format=format)
    return file.getvalue()


def as_flac(samples: Samples) -> bytes:
    scaled = samples * (FULL_SCALE / numpy.abs(samples).max(initial=1))  # FLAC holds nothing above 1.
    return as_file(scaled.round().clip(max=FULL_SCALE - 1).astype(numpy.int16), "FLAC")


def compressed_format(content: bytes) -> str:
    """mp3 or ogg, which as FLAC would be several times as large. Empty for any other."""
    try:
        return {"MP3": "mp3", "OGG": "ogg"}.get(soundfile.info(io.BytesIO(content)).format, "")
    except soundfile.LibsndfileError:
        return ""


def check_audio(content: bytes) -> tuple[bytes, Media]:
    """Check an audio file for a MediaStore.

    Returns the bytes to keep, which hold no more than Whisper hears, and the clip's length.
    """
    samples = open_audio(content)
    kept = content if compressed_format(content) else as_flac(samples)
    return kept, {"seconds": round(len(samples) / SAMPLE_RATE, 2)}
