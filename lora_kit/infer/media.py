"""What the predictors for images and for audio share."""

from pathlib import Path

from ..io.types import Message
from ..media.store import MEDIA_MARK, MediaStore
from .predictor import Input, Predictor


class MediaPredictor(Predictor):
    one_input: tuple[type, ...] = (str, Path, dict, tuple)
    media: MediaStore

    def messages_for(self, asked: Input) -> list[Message]:
        """A file is a path, or one that is in `media` already."""
        files = asked if isinstance(asked, tuple) else (asked,)
        stored = [each if isinstance(each, dict) else self.media.add_file(each) for each in files]
        return [{"role": "user", "content": MEDIA_MARK * len(stored), "media": stored}]
