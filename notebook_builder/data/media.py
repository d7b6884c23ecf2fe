"""Images and audio as the app keeps them. They travel with the notebook, so they lose their metadata."""

from functools import partial

from lora_kit.io.options import RESOLUTION
from lora_kit.io.types import Media, Record
from lora_kit.media.columns import MediaKind
from lora_kit.media.store import MediaStore

from .audio_metadata import strip_audio
from .cache import remembered
from .image_metadata import strip_image

MAX_KEPT_BYTES = 10_000_000_000


class ViewerFile(bytes):
    """Stands for a file that the Hub's viewer shows by an address, which the app never fetches."""

    facts: Media


def new_store(kind: MediaKind, resolution: int = RESOLUTION) -> MediaStore:
    """Decoding is slow, and does not depend on the task or the columns. So one store serves until it is full."""
    stores = _stores(kind, resolution)
    if not stores or stores[0].files.size > MAX_KEPT_BYTES:
        stores[:] = [MediaStore(partial(_strip, kind, resolution))]
    return stores[0]


@remembered(3)
def _stores(kind: MediaKind, resolution: int) -> list[MediaStore]:
    return []


def _strip(kind: MediaKind, resolution: int, content: bytes) -> tuple[bytes, Media]:
    if isinstance(content, ViewerFile):
        return content, content.facts
    return strip_image(content, resolution) if kind == "image" else strip_audio(content)


def with_viewer_files(cell: object, feature: object) -> object:
    """The viewer's cell, with a stand-in for each of its images or audio files."""
    if isinstance(feature, list) and feature:
        feature = {"feature": feature[0]}
    if not isinstance(feature, dict):
        return cell
    if isinstance(cell, list) and "feature" in feature:
        return [with_viewer_files(each, feature["feature"]) for each in cell]
    first = cell[0] if isinstance(cell, list) and cell else cell
    if feature.get("_type") in ("Image", "Audio") and isinstance(first, dict):
        return _stand_in(first, feature["_type"] == "Audio")
    return cell


def _stand_in(shown: Record, is_audio: bool) -> Record:
    address = str(shown.get("src"))
    file = ViewerFile(f"at {address}".encode(errors="replace"))
    file.facts = {
        "name": address.partition("?")[0].rpartition("/")[2][-80:],
        "key": address,
        "address": address,
    }
    if not is_audio:
        sizes = (shown.get("width"), shown.get("height"))
        width, height = (size if isinstance(size, int) and size > 0 else 512 for size in sizes)
        file.facts |= {"width": width, "height": height}
    return {"bytes": file, "path": "audio.wav" if is_audio else "image.png"}
