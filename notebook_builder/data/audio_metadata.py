"""A clip without its tags: the speaker, the place, the recorder and any cover image."""

import io
import zlib
from collections.abc import Iterator

import numpy
import soundfile
import soxr

from lora_kit.io.types import Media
from lora_kit.media.audio import SAMPLE_RATE, check_audio, open_audio, read_samples

# By the version in a frame's header: 3 is MPEG-1, 2 is MPEG-2 and 0 is MPEG-2.5.
MP3_RATES = {3: (44_100, 48_000, 32_000), 2: (22_050, 24_000, 16_000), 0: (11_025, 12_000, 8000)}
MPEG_1_KILOBITS = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0)
MPEG_2_KILOBITS = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)
OGG_HEADER = 27  # Bytes. The last counts the page's segments, whose lengths follow.
OGG_TAGS = (b"OpusTags", b"\x03vorbis")
NO_OGG_TAGS = bytes(8) + b"\x01"  # No vendor, no tags, and the bit that ends them.
REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def strip_audio(content: bytes) -> tuple[bytes, Media]:
    """As check_audio. MP3 and Ogg keep their compressed sound, which as FLAC would be several times as large."""
    content, length = check_audio(content)
    stripped = _strip_ogg(content) if content.startswith(b"OggS") else _strip_mp3(content)
    if stripped == content or (stripped and _sound_alike(stripped, content)):
        return stripped, length
    return _as_flac(content), length


def _sound_alike(stripped: bytes, content: bytes) -> bool:
    try:
        return numpy.array_equal(open_audio(stripped), open_audio(content))
    except ValueError:
        return False


def _as_flac(content: bytes) -> bytes:
    """All that Whisper hears of it."""
    samples, rate = read_samples(content)
    if rate > SAMPLE_RATE:
        samples, rate = soxr.resample(samples, rate, SAMPLE_RATE), SAMPLE_RATE
    peak = numpy.abs(samples).max(initial=1)  # FLAC holds nothing above 1.
    file = io.BytesIO()
    soundfile.write(file, samples / peak, rate, "PCM_24", format="FLAC")
    return file.getvalue()


def _strip_mp3(content: bytes) -> bytes:
    """The frames, without the tags before and after them. Empty for another format."""
    start = 0
    while content.startswith(b"ID3", start):
        size = content[start + 6 : start + 10]  # Seven bits a byte.
        start += 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(size)))
    end = start
    while length := _frame_length(int.from_bytes(content[end : end + 4])):
        end += length
    return content[start:end]


def _frame_length(header: int) -> int:
    """0 if no frame of MPEG's layer III has this header."""
    version, layer, rate = header >> 19 & 3, header >> 17 & 3, header >> 10 & 3
    if header >> 21 != 0x7FF or version not in MP3_RATES or layer != 1 or rate == 3:
        return 0
    samples, kilobits = (1152, MPEG_1_KILOBITS) if version == 3 else (576, MPEG_2_KILOBITS)
    bytes_a_second, padding = 125 * kilobits[header >> 12 & 15], header >> 9 & 1
    return samples * bytes_a_second // MP3_RATES[version][rate] + padding if bytes_a_second else 0


def _strip_ogg(content: bytes) -> bytes:
    """The first stream, with its second packet of tags blanked. Empty for a codec other than Opus or Vorbis."""
    pages, packet, blank = [], 0, io.BytesIO()
    for page, lengths in _ogg_pages(content):
        at = OGG_HEADER + len(lengths)
        for length in lengths:
            if packet == 1:
                if not blank.tell():
                    if not (name := next(filter(page[at:].startswith, OGG_TAGS), None)):
                        return b""
                    blank = io.BytesIO(name + NO_OGG_TAGS)
                page[at : at + length] = blank.read(length).ljust(length, b"\0")
            at += length
            packet += length < 255  # A shorter segment ends its packet.
        page[22:26] = bytes(4)
        page[22:26] = _ogg_checksum(page)
        pages.append(page)
    return b"".join(pages)


def _ogg_pages(content: bytes) -> Iterator[tuple[bytearray, bytes]]:
    """Those of the first stream, each with the lengths of its segments."""
    at, stream = 0, content[14:18]
    while content.startswith(b"OggS", at) and at + OGG_HEADER <= len(content):
        body = at + OGG_HEADER + content[at + OGG_HEADER - 1]
        lengths = content[at + OGG_HEADER : body]
        page = bytearray(content[at : body + sum(lengths)])
        if page[14:18] == stream:
            yield page, lengths
        at += len(page)


def _ogg_checksum(page: bytearray) -> bytes:
    """zlib's CRC, but with the bits in the other order and never inverted."""
    mirrored = zlib.crc32(page.translate(REVERSED_BITS), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return mirrored.to_bytes(4).translate(REVERSED_BITS)
