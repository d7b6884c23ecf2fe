"""The bytes of the images or audio that rows refer to."""

import base64
import hashlib
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from ..io.types import Media, Message, Row
from .disk_files import DiskFiles

MEDIA_MARK = "\ufffc"  # Unicode's stand-in for an object. It marks the place of each in a message's text.
MAX_MEDIA_BYTES = 50_000_000
Check = Callable[[bytes], tuple[bytes, Media]]  # Gives the bytes to keep, or raises ValueError.


def media_of(messages: Iterable[Message]) -> list[Media]:
    """The images or audio of the messages, in order."""
    return [each for message in messages for each in message.get("media", ())]


def with_names(text: str, row: Row) -> str:
    """The text with each mark replaced by the name of its file."""
    names = (each["name"] for each in media_of(row["messages"]))
    return re.sub(MEDIA_MARK, lambda _: f"[{next(names)}] ", text).strip()


class MediaStore:
    """The images or audio files that rows refer to. `files` gives their bytes by key, from the disk.

    `check` is check_image or check_audio, and `packed` holds the files that travel in the notebook.
    """

    def __init__(self, check: Check, packed: Iterable[Mapping[str, str]] = ()) -> None:
        self.check, self.checked, self.files = check, dict[bytes, Media](), DiskFiles()
        for each in packed:
            self.files[each["key"]] = base64.b64decode(each["base64"])

    def add(self, name: str, content: bytes) -> Media:
        if len(content) > MAX_MEDIA_BYTES:
            raise ValueError(f"is over {MAX_MEDIA_BYTES / 1e6:.0f} MB, the limit")
        if (digest := hashlib.sha256(content).digest()) not in self.checked:
            content, facts = self.check(content)
            self.files[key := hashlib.sha256(content).hexdigest()[:20]] = content
            self.checked[digest] = {"key": key, **facts}
        return {"name": name, **self.checked[digest]}

    def add_file(self, path: str | Path) -> Media:
        try:
            return self.add(Path(path).name, Path(path).expanduser().read_bytes())
        except ValueError as fault:
            raise ValueError(f"{path} {fault}.") from None
