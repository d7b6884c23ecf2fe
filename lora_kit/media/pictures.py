"""Decoding a picture so that it looks as it does in a viewer."""

import io

from PIL import Image, ImageOps

from ..io.types import Media

PICTURE_FORMATS: tuple[str, ...] = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF")
MAX_PIXELS = 80_000_000
MAX_ASPECT = 100
LONGEST_SIDE = 2048  # No model here is given more, so a larger picture is stored at this size.


def open_picture(content: bytes) -> Image.Image:
    """Upright and in RGB, with white behind what is transparent. Raises ValueError with what is wrong."""
    formats = PICTURE_FORMATS
    if content[4:8] == b"ftyp":  # How HEIC and AVIF files open.
        from pi_heif import register_heif_opener

        register_heif_opener()
        formats = ("HEIF", "AVIF")
    too_large = f"has over {MAX_PIXELS / 1e6:.0f} million pixels, the limit"
    try:
        picture: Image.Image = Image.open(io.BytesIO(content), formats=formats)
        if picture.width * picture.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        picture = ImageOps.exif_transpose(picture)
    except Image.DecompressionBombError:
        raise ValueError(too_large) from None
    except (OSError, EOFError, RuntimeError, SyntaxError, ValueError):
        raise ValueError("is broken, or is not a picture") from None
    if picture.mode.startswith("I"):  # 16 bits of grey, which would be clipped to white.
        picture = picture.convert("I").point(lambda value: value / 257)
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    picture = picture.convert("RGB")
    picture.info.clear()  # Else its metadata goes into each copy that is saved or shown.
    return picture


def check_picture(content: bytes) -> tuple[bytes, Media]:
    """The bytes to keep, and the picture's size."""
    picture = open_picture(content)
    if max(picture.size) > MAX_ASPECT * min(picture.size):
        raise ValueError(f"is over {MAX_ASPECT} times as long as it is wide, the limit")
    if max(picture.size) > LONGEST_SIDE:
        picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
        picture.save(smaller := io.BytesIO(), "JPEG", quality=90)
        content = smaller.getvalue()
    return content, {"width": picture.width, "height": picture.height}
