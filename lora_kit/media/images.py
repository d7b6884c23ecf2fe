"""Decoding an image so that it looks as it does in a viewer."""

import io

from PIL import Image, ImageOps

from ..io.types import Media

IMAGE_FORMATS: tuple[str, ...] = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF")
MAX_PIXELS = 80_000_000
MAX_ASPECT = 100
MAX_SIDE = 2048  # No model here is given more, so a larger image is stored at this size.


def open_image(content: bytes) -> Image.Image:
    """Upright and in RGB, with white behind what is transparent. Raises ValueError with what is wrong."""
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
        image = ImageOps.exif_transpose(image)
    except Image.DecompressionBombError:
        raise ValueError(too_large) from None
    except (OSError, EOFError, RuntimeError, SyntaxError, ValueError):
        raise ValueError("is broken, or is not an image") from None
    if image.mode.startswith("I"):  # 16 bits of grey, which would be clipped to white.
        image = image.convert("I").point(lambda value: value / 257)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB")
    image.info.clear()  # Else its metadata goes into each copy that is saved or shown.
    return image


def check_image(content: bytes) -> tuple[bytes, Media]:
    """Check an image file for a MediaStore.

    Returns the bytes to keep, and the image's size.
    """
    image = open_image(content)
    if max(image.size) > MAX_ASPECT * min(image.size):
        raise ValueError(f"is over {MAX_ASPECT} times as long as it is wide, the limit")
    if max(image.size) > MAX_SIDE:
        image.thumbnail((MAX_SIDE, MAX_SIDE))
        image.save(smaller := io.BytesIO(), "JPEG", quality=90)
        content = smaller.getvalue()
    return content, {"width": image.width, "height": image.height}
