"""Token ids that keep hold of the images or the clip that go with them."""

from collections.abc import Iterable, Sequence
from typing import SupportsIndex, cast

from ..io.types import Media

Key = tuple[int | str, ...]


class MediaIds(list[int]):
    """A slice keeps them too, so a row's prompt can be handed to the model as any other."""

    def __init__(self, ids: Iterable[int] = (), media: Sequence[Media] = ()) -> None:
        super().__init__(ids)
        self.media = list(media)

    def __getitem__(self, at: SupportsIndex | slice) -> "int | MediaIds":  # type: ignore[override]
        return (
            MediaIds(super().__getitem__(at), self.media)
            if isinstance(at, slice)
            else super().__getitem__(at)
        )


def media_in(ids: list[int]) -> list[Media]:
    return cast(MediaIds, ids).media


def key_of(ids: list[int]) -> Key:
    """Rows about two images may have the same tokens."""
    return (*ids, *(each["key"] for each in getattr(ids, "media", ())))
