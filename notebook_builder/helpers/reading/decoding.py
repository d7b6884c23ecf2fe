"""A file's bytes as text."""

import codecs
import io
import json
import re
from itertools import islice

from .table import READABLE_FORMATS, FileError, Table

LEGACY_ENCODINGS = (
    "cp1252 cp1250 cp1251 cp1253 cp1254 cp1255 cp1256 cp874 cp932 euc_kr gb18030 cp950 mac_roman"
)
FOREIGN_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file",
    b"%PDF-": "a PDF",
    b"{\\rtf": "rich text",
    b"<!doctype html": "a web page",
    b"<html": "a web page",
    b"<?xml": "XML",
    b"version https://git-lfs": "a Git LFS pointer to the data",
}


def decode_text(content: bytes, encoding: str, table: Table) -> str:
    opening = content[:100].removeprefix(codecs.BOM_UTF8).lstrip().lower()
    for mark, kind in FOREIGN_FORMATS.items():
        if opening.startswith(mark.lower()):
            raise FileError(f"It is {kind}. {READABLE_FORMATS}")
    if encoding.lower() in ("auto", ""):
        encoding = detect_encoding(content, table)
        errors = "surrogateescape" if encoding == "utf-8" else "strict"
    else:
        errors = "strict"
    try:
        text = content.decode(encoding, errors)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        message = f"Near line {line} it is not {encoding} text. Change data.encoding, or save it as UTF-8."
        raise FileError(message, "encoding") from error
    except (LookupError, ValueError) as error:
        raise FileError(
            f"{encoding!r:.60} is not an encoding. Use auto, or one such as cp1252.", "encoding"
        ) from error
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    return text.lstrip("\ufeff").rstrip("\x00\x1a")


def detect_encoding(content: bytes, table: Table) -> str:
    if content.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    head = content[:4000].rstrip(b"\x00")
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > max(len(head) / 20, 10 * min(even, odd)):
        return "utf-16-be" if even > odd else "utf-16-le"
    if len(re.findall(rb"[\x00-\x08\x0e-\x19]", head)) > len(head) / 50 + 1:
        raise FileError(f"It is not a text file. {READABLE_FORMATS}")
    try:
        content.decode()
        return "utf-8"
    except UnicodeDecodeError:
        lines = (line for line in io.BytesIO(content) if not line.isascii())
        sample = b"".join(islice(lines, 2000))[:1_000_000]
    as_utf8 = sample.decode(errors="replace")
    damaged = as_utf8.count("\ufffd")
    if content.startswith(codecs.BOM_UTF8) or len(re.findall(r"[^\x00-\x7f]", as_utf8)) >= 2 * damaged:
        return "utf-8"  # With a few damaged lines, which are reported.
    encoding = guess_legacy_encoding(sample)
    words = re.findall(r"\w{0,12}[^\x00-\x7f]+\w{0,12}", sample[:5000].decode(encoding, "ignore"))
    table.notes.append(
        f"It is not UTF-8, and was read as {encoding}, which gives {' '.join(words[:5])[:80]!r}. "
        "If those letters are wrong, set data.encoding."
    )
    return encoding


def guess_legacy_encoding(sample: bytes) -> str:
    from charset_normalizer import from_bytes

    # Statistics mislead on a few accents, so Western text that looks right is taken as it is.
    western = sample.decode("cp1252", "replace")
    accents = len(re.findall(r"[^\x00-\x7f]", western))
    if not re.search("[áíú]", western) and len(re.findall("[a-z]ý", western)) > accents / 10:
        return "cp1254"  # The Turkish ı.
    if len(re.findall("[a-z]þi|[a-z]õ(?![a-z]*[äõ]|e)", western)) > accents / 30:
        return "cp1250"  # The Romanian ţ and the Hungarian ő.
    odd = re.findall(
        r"[\ufffdðþýÐÞÝ]|[À-ÿ]{4}|[a-z][À-Þ]|[A-Za-z][^\x00-\x7fÀ-ÿ’–—…œ\xa0´][a-z]|[¡-¿ƒˆ†‡‰]{2}", western
    )
    if len(odd) <= accents / 50 and "\ufffd" not in western:
        return "cp1252"
    best = from_bytes(sample, cp_isolation=LEGACY_ENCODINGS.split()).best()
    if best is None and "\ufffd" in western:
        raise FileError("Its encoding is unknown. Set data.encoding, or save it as UTF-8.", "encoding")
    # cp949 extends euc_kr, but so widely that it would pass for any East Asian text.
    return best.encoding.replace("euc_kr", "cp949") if best else "cp1252"


def reject_damaged_records(text: str, table: Table) -> None:
    """Leave out the records that hold a byte which is not UTF-8, or half of a JSON surrogate pair."""
    half_pair = r"\\u[dD]([89abAB]..(?!\\u[dD][c-fC-F])|[c-fC-F](?<!\\u[dD][89abAB]..\\u..))"
    if is_whole_text(text) and not re.search(half_pair, text):
        return
    found = list(zip(table.numbers, table.records, strict=True))
    table.numbers, table.records = [], []
    for number, record in found:
        if is_whole_text(json.dumps(record, ensure_ascii=False)):
            table.add(number, record)
        else:
            table.reject(number, "a character is damaged or in another encoding")
    table.columns = [column for column in table.columns if is_whole_text(column)]


def is_whole_text(text: str) -> bool:
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeEncodeError:
        return False
