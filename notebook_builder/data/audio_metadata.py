"""A clip without its tags: the speaker, the place, the recorder and any cover image."""

import io
from contextlib import suppress

import soundfile

from lora_kit.io.types import Media
from lora_kit.media.audio import MAX_SECONDS, as_flac, check_audio, compressed_format, open_audio

PADDING_SECONDS = 0.1  # What a decoder may add once the encoder's own header is gone.


def strip_audio(content: bytes) -> tuple[bytes, Media]:
    """As check_audio, whose FLAC has no tags. MP3 and Ogg keep their compressed sound."""
    content, length = check_audio(content)
    if not (format := compressed_format(content)):
        return content, length
    import av  # Slow to import.

    with suppress(av.FFmpegError, soundfile.LibsndfileError, ValueError):
        options = {"fflags": "+bitexact"} | ({"id3v2_version": "0"} if format == "mp3" else {})
        with (
            av.open(io.BytesIO(content), "r", format, metadata_errors="ignore") as source,
            av.open(file := io.BytesIO(), "w", format, options) as target,
        ):
            stream = target.add_stream_from_template(source.streams.audio[0])
            for packet in source.demux(audio=0):
                if packet.size:
                    packet.stream = stream
                    target.mux(packet)
        seconds = soundfile.info(io.BytesIO(stripped := file.getvalue())).duration
        if abs(seconds - length["seconds"]) < PADDING_SECONDS and seconds <= MAX_SECONDS:
            return stripped, {"seconds": round(seconds, 2)}
    return as_flac(open_audio(content)), length
