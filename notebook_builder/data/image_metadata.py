"""An image without what its file says of it: the place, the owner, the camera, comments and thumbnails."""

import io
import re

from lora_kit.io.types import Media
from lora_kit.media.images import check_image, open_image

JPEG_START, JPEG_END, PNG_START = b"\xff\xd8", b"\xff\xd9", b"\x89PNG\r\n\x1a\n"
JPEG_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # The others occur within the pixels.
JPEG_METADATA = (*range(0xE0, 0xF0), 0xFE)  # Application segments, and comments.
COLOUR_SEGMENTS = (b"\xff\xe0\x00\x10JFIF\0", b"\xff\xee\x00\x0eAdobe")  # At these sizes they hold no more.
PNG_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")


def strip_image(content: bytes, resolution: int) -> tuple[bytes, Media]:
    """As check_image. JPEG and PNG keep their compressed pixels, unless those must be turned upright."""
    content, size = check_image(content, resolution)
    is_jpeg = content.startswith(JPEG_START)
    if is_jpeg or content.startswith(PNG_START):
        stripped = _strip_jpeg(content) if is_jpeg else _strip_png(content)
        if stripped == content or _look_alike(stripped, content):
            return stripped, size
    is_lossy = is_jpeg or content[4:8] == b"ftyp" or (content[8:12] == b"WEBP" and b"VP8L" not in content)
    file = io.BytesIO()
    open_image(content).save(file, "JPEG" if is_lossy else "PNG", quality=95, subsampling=0)
    return file.getvalue(), size


def _look_alike(stripped: bytes, content: bytes) -> bool:
    try:
        return open_image(stripped) == open_image(content)
    except ValueError:
        return False


def _strip_jpeg(content: bytes) -> bytes:
    """Also drops what follows the end, where phones put more images or a video."""
    kept, at = [JPEG_START], len(JPEG_START)
    while marker := JPEG_MARKER.search(content, at):
        kept.append(content[at : marker.start()])
        if marker[0] == JPEG_END:
            break
        at = marker.end() + int.from_bytes(content[marker.end() : marker.end() + 2])
        segment = content[marker.start() : at]
        if segment[1] not in JPEG_METADATA or segment.startswith(COLOUR_SEGMENTS):
            kept.append(segment)
    return b"".join([*kept, JPEG_END])


def _strip_png(content: bytes) -> bytes:
    kept, at, name = [PNG_START], len(PNG_START), b""
    while at < len(content) and name != b"IEND":
        length, name = int.from_bytes(content[at : at + 4]), content[at + 4 : at + 8]
        end = at + 12 + length  # With the length, the name and the checksum.
        if name in PNG_PIXEL_CHUNKS:
            kept.append(content[at:end])
        at = end
    return b"".join(kept)
