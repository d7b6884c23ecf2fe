"""The text of a PDF. It has only lines, so paragraphs and headings are told by their spacing and size."""

from __future__ import annotations

import re
from collections import Counter
from contextlib import closing
from itertools import pairwise
from threading import Lock
from typing import TYPE_CHECKING

from ..io.table import FileError
from .pdf_forms import with_fields
from .pdf_margins import without_margins
from .pdf_tables import PdfLine, in_rows, with_tables
from .tables import PlacedCell

if TYPE_CHECKING:
    from pypdfium2 import PdfDocument, PdfPage, PdfTextPage

MAX_PAGES = 20_000
CELL_GAP = 0.7  # Of the letters' height. A space is about a quarter of it.
MAX_STAMP_LENGTH = 50  # Characters.
ALEF_LAM = re.compile("[\u0622\u0623\u0625\u0627]\u0644")
# English words that are mostly followed by a real hyphen.
COMPOUND_OPENINGS = {"well", "self", "non", "half", "long", "short", "high", "low", "full", "third", "cross"}
PDFIUM_IN_USE = Lock()  # PDFium is not safe in threads.


def read_pdf(content: bytes) -> tuple[str, list[str]]:
    import pypdfium2

    try:
        with PDFIUM_IN_USE, closing(pypdfium2.PdfDocument(content)) as document:
            if len(document) > MAX_PAGES:
                raise FileError(
                    "too_many_pages", f"It has more than {MAX_PAGES:,} pages, the limit. Use a part of it."
                )
            document.init_forms()
            pages = [lines_of_page(document[at], at) for at in range(len(document))]
            empty = [
                str(at + 1) for at, lines in enumerate(pages) if not lines or is_scan(document, at, lines)
            ]
    except pypdfium2.PdfiumError as error:
        if "password" in str(error).lower():
            raise FileError(
                "password_protected", "It is a password-protected PDF. Save a copy without the password."
            ) from None
        raise FileError("damaged_file", "It is a damaged PDF. Save or copy it again.") from None
    if len(empty) == len(pages):
        raise FileError(
            "scanned_pdf",
            "It is a scanned PDF, with images of pages and no text. Run it through OCR first.",
        )
    listed = ", ".join(empty[:10]) + (f" and {len(empty) - 10:,} more" if empty[10:] else "")
    remarks = [f"These pages are blank or scanned, and give no text: {listed}."] if empty else []
    lines, margins = without_margins(pages, body_size([line for lines in pages for line in lines]))
    if margins:
        remarks.append(f"Its running heads and page numbers are left out, such as {margins[0].text!r:.60}.")
    return mend_hyphens(join_lines(lines or margins)), remarks


def is_scan(document: PdfDocument, at: int, lines: list[PdfLine]) -> bool:
    """An image fills the page, and its only text is a stamp or a number."""
    from pypdfium2.raw import FPDF_PAGEOBJ_IMAGE

    if sum(len(line.text) for line in lines) > MAX_STAMP_LENGTH:
        return False
    with closing(document[at]) as page:
        bounds = (each.get_bounds() for each in page.get_objects([FPDF_PAGEOBJ_IMAGE]))
        half = page.get_width() * page.get_height() / 2
        return any((right - left) * (top - bottom) > half for left, bottom, right, top in bounds)


def lines_of_page(page: PdfPage, number: int) -> list[PdfLine]:
    from pypdfium2.raw import FPDFText_GetCharIndexFromTextIndex

    lines, above, offset = [], 0.0, 0
    with closing(page), closing(page.get_textpage()) as letters:
        has_spaces = writes_spaces(letters)
        for text in text_of(letters).split("\r\n"):
            start, offset = offset, offset + len(text.encode("utf-16-le", "replace")) // 2 + 2
            if text.strip():
                start += len(text) - len(text.lstrip())
                begin, end = (
                    max(0, FPDFText_GetCharIndexFromTextIndex(letters, at)) for at in (start, offset - 3)
                )
                first, last = (letters.get_charbox(at, loose=True) for at in (begin, end))
                size = first[3] - first[1]
                # Placing each word is slow, and one run of text with single spaces is one cell.
                if (
                    has_spaces
                    and "  " not in text
                    and letters.count_rects(begin, max(1, end - begin + 1)) == 1
                ):
                    cells = [PlacedCell(text.strip(), first[0], last[2])]
                else:
                    cells = cells_of_line(letters, text.strip(), start, CELL_GAP * size, has_spaces)
                lines.append(PdfLine(text.strip(), round(size), above - first[1], cells, number, first[1]))
                above = last[1] if "\ufffe" in text else first[1]  # PDFium joins the lines around a hyphen.
        return with_fields(in_rows(lines), page, number)


def text_of(letters: PdfTextPage) -> str:
    """PDFium turns Arabic into reading order, and with it the two letters of a ligature, which share one box."""
    from pypdfium2.raw import FPDFText_GetCharIndexFromTextIndex

    def in_order(pair: re.Match[str]) -> str:
        start = len(pair.string[: pair.start()].encode("utf-16-le", "replace")) // 2
        places = (max(0, FPDFText_GetCharIndexFromTextIndex(letters, at)) for at in (start, start + 1))
        return pair[0][::-1] if len(set(map(letters.get_charbox, places))) == 1 else pair[0]

    return ALEF_LAM.sub(in_order, letters.get_text_range())


def writes_spaces(letters: PdfTextPage) -> bool:
    """TeX writes none. Where a page has its own, one that PDFium had to add marks a new cell, however near."""
    from pypdfium2.raw import FPDFText_GetUnicode, FPDFText_IsGenerated

    places = range(min(500, letters.count_chars()))
    added = [
        FPDFText_IsGenerated(letters, at) for at in places if FPDFText_GetUnicode(letters, at) == ord(" ")
    ]
    return added.count(0) > len(added) / 10


def cells_of_line(
    letters: PdfTextPage, text: str, start: int, gap: float, has_spaces: bool
) -> list[PlacedCell]:
    """`start` is the line's place in the page's text, which PDFium counts in UTF-16."""
    from pypdfium2.raw import FPDFText_GetCharIndexFromTextIndex, FPDFText_IsGenerated

    cells: list[PlacedCell] = []
    for word in text.split(" "):
        length = len(word.encode("utf-16-le", "replace")) // 2
        if word:
            ends = (FPDFText_GetCharIndexFromTextIndex(letters, at) for at in (start, start + length - 1))
            first, last = (max(0, at) for at in ends)
            left, right = letters.get_charbox(first, loose=True)[0], letters.get_charbox(last, loose=True)[2]
            set_apart = cells and has_spaces and FPDFText_IsGenerated(letters, first - 1) == 1
            if cells and left - cells[-1].right < gap and not set_apart:
                word, left = f"{cells[-1].text} {word}", cells.pop().left
            cells.append(PlacedCell(word, left, right))
        start += length + 1
    return cells


def body_size(lines: list[PdfLine]) -> int:
    sizes = Counter[int]()
    for line in lines:
        sizes[line.size] += len(line.text)
    return sizes.most_common(1)[0][0]


def join_lines(lines: list[PdfLine]) -> str:
    body, sizes = body_size(lines), {line.size for line in lines}
    lines = [line._replace(text=re.sub(r"^#", r"\\#", line.text)) for line in lines]  # Else it is a heading.
    lengths = sorted(len(line.text) for line in lines if line.size == body)
    full = 0.75 * lengths[len(lengths) * 9 // 10]
    drops = sorted(line.drop for above, line in pairwise(lines) if line.drop > 0 and len(above.text) >= full)
    spacing = drops[len(drops) // 4] if drops else body
    larger = sorted((size for size in sizes if size > 1.14 * body), reverse=True)
    levels = {size: "#" * min(6, level) + " " for level, size in enumerate(larger, 1)}
    lines = [line._replace(size=body) if line.is_table else line for line in with_tables(lines)]
    parts = [levels.get(lines[0].size, "") + lines[0].text]
    for above, line in pairwise(lines):
        near = line.drop < 1.25 * max(spacing, line.size)
        goes_on = line.text[0].islower() and not re.search(r"[.!?:;]$", above.text)
        at_table = line.is_table or above.is_table
        if at_table or levels.get(line.size) != levels.get(above.size) or not (near or goes_on):
            parts += ["\n\n", levels.get(line.size, "")]
        elif line.size in levels or len(above.text) >= full:
            spaceless = re.fullmatch(r"[\u3000-\u9fff\uff00-\uffef]{2}|-\w", above.text[-1] + line.text[0])
            parts.append("" if spaceless else " ")
        else:
            parts.append("\n")
        parts.append(line.text)
    return "".join(parts)


def mend_hyphens(text: str) -> str:
    """One at the end of a line is dropped, unless the rest of the document shows that it belongs to the word."""
    whole = re.sub(r"\b\w+\ufffe\w+", " ", text.lower())
    words, compounds = set(re.findall(r"\w+", whole)), set(re.findall(r"\b(?=(\w+-\w+))", whole))

    def mend(found: re.Match[str]) -> str:
        first, second = found[1].lower(), found[2].lower()
        if f"{first}-{second}" in compounds or first + second in words:
            belongs = f"{first}-{second}" in compounds
        else:
            are_words = first in COMPOUND_OPENINGS or {first, second} <= words
            belongs = (
                are_words
                or not (found[1][-1] + found[2][0]).isalpha()
                or found[1][-1].islower() != found[2][0].islower()
            )
        return found[0] if belongs else found[1] + found[2]

    return re.sub(r"\b(\w+)\ufffe(\w+)", mend, text).replace("\ufffe", "-")
