"""A file's bytes as text."""

import codecs
import io
import json
import re
from itertools import islice

from .table import READABLE_FORMATS, FileError, Table

# What spreadsheets save as. With every encoding to choose from, a short file passes for a rare one.
LIKELY_ENCODINGS = (
    "utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be mac_roman "
    "cp1252 cp1250 cp1251 cp1253 cp1254 cp1255 cp1256 cp1257 cp874 cp932 cp949 gb18030 cp950"
)
PIECE_BYTES = 40_000_000  # Blocks this large go back to the system once they are freed.
FOREIGN_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file",
    b"%PDF-": "a PDF",
    b"{\\rtf": "rich text",
    b"<!doctype html": "a web page",
    b"<html": "a web page",
    b"<?xml": "XML",
    b"version https://git-lfs": "a Git LFS pointer to the data",
}


def decode_text(content: bytes, encoding: str, table: Table, markup: bool = False) -> str:
    return "".join(decode_pieces(content, encoding, table, markup))


def decode_pieces(content: bytes, encoding: str, table: Table, markup: bool = False) -> list[str]:
    """The text in pieces of whole lines. In one string, a single emoji would make each letter four bytes."""
    opening = content[:100].removeprefix(codecs.BOM_UTF8).lstrip().lower()
    for mark, kind in FOREIGN_FORMATS.items():
        if opening.startswith(mark.lower()) and not (markup and mark.startswith(b"<")):
            raise FileError("unsupported_format", f"It is {kind}. {READABLE_FORMATS}")
    if encoding.lower() in ("auto", ""):
        encoding = detect_encoding(content, table)
        errors = "surrogateescape" if encoding == "utf-8" else "strict"
    else:
        errors = "strict"
        if not re.search("utf.?8", encoding, re.I) and not content.isascii() and is_mostly_utf8(content):
            message = f"It looks like UTF-8, not {encoding:.60}. Set data.encoding to auto."
            table.note("looks_like_utf8", message, "encoding", "warning")
    stream, pieces = io.BytesIO(content), []
    try:
        while piece := stream.read(PIECE_BYTES if encoding == "utf-8" else -1) + stream.readline():
            text = piece.decode(encoding, errors)
            pieces.append(text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n"))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, stream.tell() - len(piece) + error.start) + 1
        message = f"Near line {line} it is not {encoding} text. Change data.encoding, or save it as UTF-8."
        raise FileError("wrong_encoding", message, "encoding") from error
    except (LookupError, ValueError) as error:
        raise FileError(
            "unknown_encoding",
            f"{encoding!r:.60} is not an encoding. Use auto, or one such as cp1252.",
            "encoding",
        ) from error
    pieces = pieces or [""]
    pieces[0] = pieces[0].lstrip("\ufeff")
    pieces[-1] = pieces[-1].rstrip("\x00\x1a")
    return pieces


def detect_encoding(content: bytes, table: Table) -> str:
    if is_mostly_utf8(content):
        return "utf-8"
    encoding = guess_encoding(content)
    if not encoding.startswith("utf"):
        sample = non_ascii_lines(content)[:5000].decode(encoding, "ignore")
        words = re.findall(r"\w{0,12}[^\x00-\x7f]+\w{0,12}", sample)
        table.note(
            "encoding_guessed",
            f"It is not UTF-8, and was read as {encoding}, which gives {' '.join(words[:5])[:80]!r}. "
            "If those letters are wrong, set data.encoding.",
            "encoding",
        )
    return encoding


def is_mostly_utf8(content: bytes) -> bool:
    """A few damaged lines cost only themselves, so they must not decide how the others are read."""
    head = content[:4000].rstrip(b"\x00")
    if head.count(0) > len(head) / 20:  # English in UTF-16 is valid UTF-8 too.
        return False
    sample = non_ascii_lines(content)
    readable = sample.decode(errors="ignore")
    damaged = len(sample.decode(errors="replace")) - len(readable)
    intact = len(readable) - len(readable.encode("ascii", "ignore"))
    return content.startswith(codecs.BOM_UTF8) or intact >= damaged


def non_ascii_lines(content: bytes) -> bytes:
    lines = (line for line in io.BytesIO(content) if not line.isascii())
    return b"".join(islice(lines, 2000))[:1_000_000]


def guess_encoding(content: bytes) -> str:
    import chardet

    # chardet reads only the opening, so it is shown the text from just before the first byte that tells.
    first = re.search(rb"[\x00\x80-\xff]", content)
    start = max(0, first.start() - 100) if first else 0
    sample = content[start : start + 200_000].rstrip(b"\x1a")  # DOS ends a text file with this byte.
    guess = chardet.detect(sample, prefer_superset=True, include_encodings=LIKELY_ENCODINGS.split())
    if guess["encoding"] is None:
        raise FileError("not_text", f"It is not a text file. {READABLE_FORMATS}")
    return codecs.lookup(guess["encoding"]).name


def has_damage(text: str) -> bool:
    """A byte which is not UTF-8, or half of a JSON surrogate pair."""
    half_pair = r"\\u[dD]([89abAB]..(?!\\u[dD][c-fC-F])|[c-fC-F](?<!\\u[dD][89abAB]..\\u..))"
    return not is_whole_text(text) or bool(re.search(half_pair, text))


def reject_damaged_records(table: Table) -> None:
    found = list(zip(table.numbers, table.records, strict=True))
    table.numbers, table.records = [], []
    for number, record in found:
        if is_whole_text(json.dumps(record, ensure_ascii=False)):
            table.add(number, record)
        else:
            table.reject(number, "a character is damaged or in another encoding", record)
    table.columns = [column for column in table.columns if is_whole_text(column)]


def is_whole_text(text: str) -> bool:
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeEncodeError:
        return False
