"""Rows that travel inside a notebook or beside it, and files that Colab has to ask for."""

import base64
import gzip
import hashlib
import io
import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ..runtime.hosts import hosted_platform
from .types import NewRow, Record, Row


def pack_rows(parts: Mapping[str, Sequence[Row | NewRow | Record]]) -> tuple[bytes, str]:
    """Gzipped JSON with a fixed header, and the checksum of the JSON."""
    packed, checksum = io.BytesIO(), hashlib.sha256()
    with gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=6, mtime=0) as file:
        for piece in _json_pieces(parts):
            plain = piece.encode(errors="backslashreplace")
            file.write(plain)
            checksum.update(plain)
    return packed.getvalue(), checksum.hexdigest()


def _json_pieces(parts: Mapping[str, Sequence[Row | NewRow | Record]]) -> Iterator[str]:
    """A thousand rows at a time, so that a large file is not held again as JSON."""
    yield "{"
    for at, (name, rows) in enumerate(parts.items()):
        yield f"{',' if at else ''}{json.dumps(name)}:["
        step = 1 if name == "media" else 1000
        for start in range(0, len(rows), step):
            listed = json.dumps(rows[start : start + step], ensure_ascii=False, separators=(",", ":"))
            yield f"{',' if start else ''}{listed[1:-1]}"
        yield "]"
    yield "}"


def unpack_rows(text: str) -> dict[str, list[Row]]:
    """The rows that travel in a notebook, by their part, such as train."""
    return json.loads(gzip.decompress(base64.b64decode(text)))


def find_rows(name: str, checksum: str) -> dict[str, list[Row]]:
    """Read the data file that came with this notebook: beside it, on Drive, or by upload."""
    for path in _places_of(name):
        try:
            content = path.read_bytes()
            is_zipped = content.startswith(b"\x1f\x8b")  # A browser may have unzipped it.
            plain = gzip.decompress(content) if is_zipped else content
        except (OSError, EOFError, zlib.error):
            plain = b""
        if hashlib.sha256(plain).hexdigest() == checksum:
            return json.loads(plain)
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
