"""From a cell that holds or names an image or a clip to its place in the store."""

import base64
import re
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from ..io.archives import Archive
from ..io.collection import FOLDER
from ..io.table import Table
from ..io.types import Media
from .store import MAX_MEDIA_BYTES, MediaStore

if TYPE_CHECKING:
    from .recordings import Recordings

Span = tuple[float, float]  # The start and the end of a stretch of a recording, in seconds.


def file_of(media: Media) -> str:
    """Its file's name. That of a stretch ends with its times."""
    return re.sub(r"#t=[\d.e,+-]+$", "", media["name"])


@dataclass
class Taker:
    store: MediaStore
    archive: Archive | None
    table: Table
    columns: list[str]  # Those of its files.

    @cached_property
    def recordings(self) -> "Recordings":
        from .recordings import Recordings  # Only notebooks for speech install what it needs.

        assert self.archive
        files = {(str(record.get(FOLDER)), str(record.get(self.columns[0]))) for record in self.table.records}
        return Recordings(self.archive, may_be_cut=len(files) == len(self.table.records))

    def __call__(self, cell: object, folder: str = "", span: Span | None = None) -> Media:
        """`folder` is that of the table. An address is never fetched. Raises ValueError with what is wrong."""
        given = cell if isinstance(cell, dict) else {"path": cell}
        name = str(given.get("path") or given.get("url") or "")
        inline = re.match(r"data:[\w/+.-]+;base64,", name)
        shown = "embedded file" if inline or not name else name[-200:]
        try:
            if isinstance(content := given.get("bytes"), bytes):
                return self.store.add(shown, content)
            if inline:
                digits = re.sub(r"[^\w+/]", "", name[inline.end() :])
                return self.store.add(shown, base64.b64decode(digits + "==="))
            if re.match(r"\w+://", name):
                raise ValueError("is an address, and none is fetched (put the file in the zip)")
            if not name or not self.archive:
                raise ValueError("is missing (zip the files with the table that names them)")
            found = self.archive.find(name, folder)
            if span and (content := self.recordings.cut(found, *span)):
                return self.store.add(f"{found}#t={span[0]:.7g},{span[1]:.7g}", content)
            return self.store.add(found, self.archive.read(found, MAX_MEDIA_BYTES))
        except ValueError as fault:
            raise ValueError(f"{repr(shown) if name and not inline else 'its file'} {fault}") from None
