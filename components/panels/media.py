"""A row's images or its audio, as the model gets them."""

import base64
import io
from collections.abc import Mapping
from functools import lru_cache

import soundfile
from markupsafe import Markup

from lora_kit.io.types import Media, Row
from lora_kit.media.audio import SAMPLE_RATE, open_audio
from lora_kit.media.images import open_image
from lora_kit.media.store import media_of
from notebook_builder.data.viewer import viewer_endpoint

MAX_SHOWN = 8
SHOWN_PIXELS = 480


def media_panel(row: Row, files: Mapping[str, bytes]) -> Markup:
    figures = [_figure(each, files) for each in media_of(row.get("messages", ()))[:MAX_SHOWN]]
    return Markup('<div class="media">{}</div>').format(Markup().join(figures)) if figures else Markup()


def _figure(media: Media, files: Mapping[str, bytes]) -> Markup:
    is_image, source = "width" in media, media.get("address", "")
    if media["key"] in files:
        source = _as_address(files[media["key"]], is_image)
    elif not source.startswith(f"{viewer_endpoint()}/"):  # The browser may load only the viewer's own copy.
        source = ""
    if is_image:
        shown = Markup('<img src="{}" alt="{}">').format(source, media["name"])
        size = f" · {media['width']:,} × {media['height']:,}"
    else:
        shown = Markup('<audio controls src="{}" aria-label="{}"></audio>').format(source, media["name"])
        size = f" · {media['seconds']:.1f} s" if "seconds" in media else ""
    caption = Markup('<figcaption class="quiet">{}{}</figcaption>').format(media["name"], size)
    return Markup("<figure>{}{}</figure>").format(shown if source else "", caption)


@lru_cache(maxsize=MAX_SHOWN)
def _as_address(content: bytes, is_image: bool) -> str:
    """Written anew, so that the browser never gets a visitor's own bytes."""
    small = io.BytesIO()
    if is_image:
        image = open_image(content)
        image.thumbnail((SHOWN_PIXELS, SHOWN_PIXELS))
        image.save(small, "JPEG", quality=85)
    else:
        soundfile.write(small, open_audio(content), SAMPLE_RATE, format="MP3")
    return f"data:{'image/jpeg' if is_image else 'audio/mpeg'};base64,{base64.b64encode(small.getvalue()).decode()}"
