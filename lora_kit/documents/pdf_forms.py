"""What was filled into a PDF's form. The page's own text has only the questions."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from typing import TYPE_CHECKING

from .pdf_tables import PdfLine, with_cells
from .tables import PlacedCell

if TYPE_CHECKING:
    from pypdfium2 import PdfPage

FIELD_SIZE = 10  # Of the letters, on a page that has no others.


def with_fields(lines: list[PdfLine], page: PdfPage, number: int) -> list[PdfLine]:
    """Each value joins the nearest line beside it, or else follows the nearest above it."""
    lines = list(lines)
    for cell, bottom, top in _fields(page):
        beside = [at for at, line in enumerate(lines) if bottom <= line.bottom + line.size / 2 <= top]
        if beside:
            at = min(beside, key=lambda at: _distance(lines[at], cell))
            lines[at] = with_cells(lines[at], [cell])
            continue
        above = [at for at, line in enumerate(lines) if line.bottom > bottom]
        at = min(above, key=lambda at: lines[at].bottom - top + _distance(lines[at], cell), default=-1)
        size = lines[at].size if lines else FIELD_SIZE
        lines.insert(at + 1, PdfLine(cell.text, size, size, [cell], number, bottom))
    return lines


def _distance(line: PdfLine, cell: PlacedCell) -> float:
    return max(0, line.cells[0].left - cell.right, cell.left - line.cells[-1].right)


def _fields(page: PdfPage) -> Iterator[tuple[PlacedCell, float, float]]:
    """Those with a value, each with its lower and upper edge."""
    from pypdfium2 import raw

    form = page.pdf.formenv
    for at in range(raw.FPDFPage_GetAnnotCount(page) if form else 0):
        field, box = raw.FPDFPage_GetAnnot(page, at), raw.FS_RECTF()
        kind = raw.FPDFAnnot_GetFormFieldType(form, field)
        if kind in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON):
            text = "☒" if raw.FPDFAnnot_IsChecked(form, field) else "☐"
        else:
            size = raw.FPDFAnnot_GetFormFieldValue(form, field, None, 0)
            value = (ctypes.c_ushort * (size // 2))()
            raw.FPDFAnnot_GetFormFieldValue(form, field, value, size)
            text = " ".join(bytes(value)[:-2].decode("utf-16-le", "replace").split())
        raw.FPDFAnnot_GetRect(field, box)
        raw.FPDFPage_CloseAnnot(field)
        if text:
            yield PlacedCell(text, box.left, box.right), min(box.bottom, box.top), max(box.bottom, box.top)
