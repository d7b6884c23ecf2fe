"""The rows that a notebook or a script of ours carries. Nothing in it is ever run."""

import base64
import binascii
import json
import re
from pathlib import Path

from ..recipe.documents import NOTEBOOK_OPENING, SCRIPT_OPENING


def is_built(path: Path) -> bool:
    """By its opening, since rows that were taken out of one may have kept its name."""
    with path.open("rb") as file:
        opening = file.read(200).decode(errors="replace")
    return opening.startswith(SCRIPT_OPENING) or bool(NOTEBOOK_OPENING.match(opening))


def code_of(text: str) -> str:
    """Colab renames cells when it saves, so all are searched as one."""
    if not (text.lstrip().startswith("{") and '"nbformat"' in text):
        return text
    try:
        return "\n".join("".join(cell.get("source", "")) for cell in json.loads(text).get("cells", ()))
    except (AttributeError, TypeError, ValueError):
        return ""


def embedded_rows(code: str) -> bytes | None:
    """Compressed, as they travelled."""
    found = re.search(r"^PACKED_ROWS = \(([^)]*)", code, re.M)
    try:
        return base64.b64decode(found[1].encode()) if found else None  # Quotes and spaces are passed over.
    except binascii.Error:
        return b""


def second_file(code: str) -> tuple[str, str] | None:
    """The name and the digest of the file that holds the rows."""
    found = re.search(r'carried = (?:kit\.)?find_rows\("(data-\w+\.json\.gz)", "([0-9a-f]{64})"', code)
    return (found[1], found[2]) if found else None


def carried_rows(path: Path) -> bytes | Path | None:
    """Compressed, or else where its second download belongs: beside it."""
    code = code_of(path.read_text(encoding="utf-8", errors="replace"))
    return path.with_name(second[0]) if (second := second_file(code)) else embedded_rows(code)
