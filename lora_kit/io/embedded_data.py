"""Rows that travel inside a notebook or beside it, and files that Colab has to ask for."""

import base64
import gzip
import hashlib
import json
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import IO, cast

from ..runtime.hosts import hosted_platform
from .types import Record, Row

MEDIA_OPENING = b',"media":[\n'  # Each image or clip then has a line, so that they can be read one at a time.
MAX_BYTES_IN_MEMORY = 20_000_000
Parts = Mapping[str, Sequence[Mapping[str, object]]]


class PackedRows:
    """Gzipped JSON with a fixed header. `checksum` is that of the JSON. `media` yields each file with its key."""

    def __init__(self, parts: Parts, media: Iterable[tuple[str, bytes]] | None = None) -> None:
        self.file, self.lock = tempfile.SpooledTemporaryFile(MAX_BYTES_IN_MEMORY), Lock()  # noqa: SIM115
        checksum = hashlib.sha256()
        # Images and audio are compressed already, so more effort would gain nothing.
        with gzip.GzipFile("", "wb", 1 if media else 6, self.file, mtime=0) as zipped:
            for piece in _json_pieces(parts, media):
                zipped.write(plain := piece.encode(errors="backslashreplace"))
                checksum.update(plain)
        self.size, self.checksum = self.file.tell(), checksum.hexdigest()

    def write_to(self, target: IO[bytes]) -> None:
        with self.lock:
            self.file.seek(0)
            shutil.copyfileobj(self.file, target)

    @property
    def content(self) -> bytes:
        with self.lock:
            self.file.seek(0)
            return self.file.read()


def _json_pieces(parts: Parts, media: Iterable[tuple[str, bytes]] | None) -> Iterator[str]:
    """A thousand rows at a time, so that a large file is not held again as JSON."""
    yield "{"
    for at, (name, rows) in enumerate(parts.items()):
        yield f"{',' if at else ''}{json.dumps(name)}:["
        for start in range(0, len(rows), 1000):
            listed = json.dumps(rows[start : start + 1000], ensure_ascii=False, separators=(",", ":"))
            yield f"{',' if start else ''}{listed[1:-1]}"
        yield "]"
    if media:
        yield MEDIA_OPENING.decode()
        for at, (key, content) in enumerate(media):
            yield f'{"," if at else ""}{{"key":"{key}","base64":"{base64.b64encode(content).decode()}"}}\n'
        yield "]"
    yield "}"


def open_unzipped(path: Path) -> IO[bytes]:
    """A browser may have unzipped the download."""
    with path.open("rb") as file:
        is_zipped = file.read(2) == b"\x1f\x8b"
    return cast(IO[bytes], gzip.open(path)) if is_zipped else path.open("rb")


@dataclass
class CarriedFiles:
    """The images or audio of a data file, which are read as they are needed."""

    path: Path

    def __iter__(self) -> Iterator[Record]:
        with open_unzipped(self.path) as file:
            file.readline()
            yield from (json.loads(line.lstrip(b",")) for line in file if not line.startswith(b"]"))


def unpack_rows(text: str) -> dict[str, list[Row]]:
    """The rows that travel in a notebook, by their part, such as train."""
    return json.loads(gzip.decompress(base64.b64decode(text)))


def find_rows(name: str, checksum: str) -> dict[str, list[Row] | CarriedFiles]:
    """Read the data file that came with this notebook: beside it, on Drive, or by upload."""
    for path in _places_of(name):
        try:
            with open_unzipped(path) as file:
                rows = file.readline()
                found = hashlib.sha256(rows)
                for line in file:
                    found.update(line)
        except (OSError, EOFError, zlib.error):
            found = hashlib.sha256()
        if found.hexdigest() == checksum:
            if not rows.endswith(MEDIA_OPENING):
                return json.loads(rows)
            return json.loads(rows + b"]}") | {"media": CarriedFiles(path)}
        print(f"Passed over {path}: its checksum is wrong, so it is incomplete or from another build.")
    raise RuntimeError(f"Put {name}, the second download, in the working folder, and try again.")


def _places_of(name: str) -> Iterator[Path]:
    pattern = name.partition(".")[0] + "*"  # A second download is named "data (1).json.gz".
    drive = Path("/content/drive/MyDrive")
    for folder, depth in ((Path(), ""), (drive, ""), (drive, "*/"), (Path("/kaggle/input"), "**/")):
        yield from sorted(path for path in folder.glob(depth + pattern) if path.is_file())
    if hosted_platform() == "colab":
        from google.colab import files

        print(
            f"Choose {name}, the second download. (Or put it in My Drive, mount Drive, and run this again.)"
        )
        yield from map(Path, files.upload())


def find_or_upload(place: str) -> Path:
    """The file at `place`. If there is none, Colab asks for it."""
    path = Path(place).expanduser()
    if path.exists():
        return path
    if hosted_platform() == "colab":
        from google.colab import files

        if Path(path.name).exists():  # It was uploaded earlier.
            return Path(path.name)
        print(f"There is no file at {place}. Choose it.")
        if uploaded := files.upload():
            return Path(next(iter(uploaded)))
    raise RuntimeError(f"There is no file at {place}. Put it there, or change its path in the settings.")


def find_outside(place: str, folder: Path | None) -> Path:
    """As find_or_upload, for a file of an earlier run. In the output `folder`, this run would put its own there."""
    path = find_or_upload(place)
    if folder and folder.resolve() in (path.resolve(), path.resolve().parent):
        raise RuntimeError(
            f"This run would replace {place}. Copy it out of the output folder, and name the copy in the settings."
        )
    return path
