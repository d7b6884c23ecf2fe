"""Rows as an image classifier reads them: one image, and no prompt."""

from collections.abc import Sequence

from ..io.types import Media, Row
from ..media.store import MEDIA_MARK, media_of
from .classifying import texts_to_classify

IMAGE_CLASSIFIER = "facebook/dinov2-base"
RESOLUTION = 224  # What these encoders were mostly pretrained at.


def has_one_image(row: Row) -> bool:
    return len(media_of(row["messages"])) == 1


def image_of(row: Row) -> Media:
    return media_of(row["messages"])[0]


def share_one_prompt(rows: Sequence[Row]) -> bool:
    return len({"".join(texts_to_classify(row)).replace(MEDIA_MARK, "").strip() for row in rows}) == 1


def image_decides(rows: Sequence[Row]) -> bool:
    """Whether each row's answer follows from one image alone."""
    return all(map(has_one_image, rows)) and share_one_prompt(rows)
