"""The running heads, footers and page numbers of a PDF."""

import re
from collections import Counter

from .pdf_tables import PdfLine

MAX_LINES = 3  # Of one head or footer.
SET_APART = 1.7  # Its distance from the text, in heights of a letter.
MIN_PAGES = 3


def _at_edges(page: list[PdfLine]) -> set[int]:
    """The places of the top and bottom lines that a gap sets apart from the rest."""
    upwards, found = sorted(range(len(page)), key=lambda at: page[at].bottom), set()
    for order in (upwards, upwards[::-1]):
        for count in range(1, min(MAX_LINES + 1, len(page))):
            outer, inner = page[order[count - 1]], page[order[count]]
            if abs(outer.bottom - inner.bottom) > SET_APART * outer.size:
                found.update(order[:count])
    return found


def _keys(line: PdfLine) -> set[tuple[int, str]]:
    """One is the same on other pages, if the line stands at the same height and at most counts the pages."""
    numbers = re.finditer(r"\d{1,5}", line.text)
    counted = (f"{line.text[: n.start()]}\0{int(n[0]) - line.page}{line.text[n.end() :]}" for n in numbers)
    return {(round(line.bottom), text) for text in (line.text, *counted)}


def without_margins(pages: list[list[PdfLine]], body_size: int) -> tuple[list[PdfLine], list[PdfLine]]:
    """The lines of the text, and those that recur in the margins. A heading is larger, and stays."""
    keys = [
        {at: _keys(page[at]) for at in _at_edges(page) if page[at].size <= body_size + 1} for page in pages
    ]
    counts = Counter(key for own in keys for key in set().union(*own.values()))
    enough = max(2, min(MIN_PAGES, len(pages)))
    text, margins = list[PdfLine](), list[PdfLine]()
    for page, own in zip(pages, keys, strict=True):
        for at, line in enumerate(page):
            if any(counts[key] >= enough for key in own.get(at, ())):
                margins.append(line)
            else:
                opens_page = not text or text[-1].page != line.page
                text.append(line._replace(drop=min(0, line.drop)) if opens_page else line)
    return text, margins
