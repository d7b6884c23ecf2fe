"""Decoding an image so that it looks as it does in a viewer."""

import io
import math

from PIL import Image, ImageOps

from ..io.options import RESOLUTION
from ..io.types import Media

IMAGE_FORMATS: tuple[str, ...] = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF")
MAX_PIXELS = 80_000_000
MAX_ASPECT = 100


def open_image(content: bytes) -> Image.Image:
    """Upright and in RGB, with white behind what is transparent. Raises ValueError with what is wrong."""
    return _decode(content, MAX_PIXELS)[0]


def _decode(content: bytes, pixels: int) -> tuple[Image.Image, bool]:
    """The image with at most that many pixels, and whether it had more."""
    formats = IMAGE_FORMATS
    if content[4:8] == b"ftyp":  # How HEIC and AVIF files open.
        from pi_heif import register_heif_opener

        register_heif_opener()
        formats = ("HEIF", "AVIF")
    too_large = f"has over {MAX_PIXELS / 1e6:.0f} million pixels, the limit"
    try:
        image: Image.Image = Image.open(io.BytesIO(content), formats=formats)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        scale = math.sqrt(pixels / (image.width * image.height))
        image.draft(None, _scaled(image, scale))  # A JPEG then decodes at a half, a quarter or an eighth.
        ImageOps.exif_transpose(image, in_place=True)
    except Image.DecompressionBombError:
        raise ValueError(too_large) from None
    except (OSError, EOFError, RuntimeError, SyntaxError, ValueError):
        raise ValueError("is broken, or is not an image") from None
    if image.mode.startswith("I"):  # 16 bits of grey, which would be clipped to white.
        image = image.convert("I").point(lambda value: value / 257)
    if image.mode != (mode := "RGBA" if image.has_transparency_data else "RGB"):
        image = image.convert(mode)
    if scale < 1:
        image = image.resize(_scaled(image, math.sqrt(pixels / (image.width * image.height))))
    if mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    image = image.convert("RGB")
    image.info.clear()  # Else its metadata goes into each copy that is saved or shown.
    return image, scale < 1


def _scaled(image: Image.Image, scale: float) -> tuple[int, int]:
    return max(1, int(image.width * scale)), max(1, int(image.height * scale))


def check_image(content: bytes, resolution: int = RESOLUTION) -> tuple[bytes, Media]:
    """Check an image file for a MediaStore.

    Returns the bytes to keep, and the image's size. A large one keeps as many pixels as a square of side
    `resolution`, or of side 1,024 if that is more.
    """
    image, is_shrunk = _decode(content, max(resolution, RESOLUTION) ** 2)
    if max(image.size) > MAX_ASPECT * min(image.size):
        raise ValueError(f"is over {MAX_ASPECT} times as long as it is wide, the limit")
    if is_shrunk:
        image.save(smaller := io.BytesIO(), "JPEG", quality=90)
        content = smaller.getvalue()
    return content, {"width": image.width, "height": image.height}
