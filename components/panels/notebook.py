"""The notebook as it will look, without the rows that it carries."""

import hashlib
from collections.abc import Collection
from functools import lru_cache

from markdown_it import MarkdownIt
from markupsafe import Markup
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers.python import PythonLexer

from notebook_builder.plan.plan import Plan
from notebook_builder.render.cells import Cell, render_cells

from .steps import main_download

_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table").disable("image")
_LEXER, _FORMATTER = PythonLexer(), HtmlFormatter(nowrap=True)


def notebook_panel(plan: Plan, shown: Collection[str]) -> list[tuple[str, str]]:
    """Each cell's fingerprint, with its HTML unless the browser shows that cell already."""
    cells = render_cells(plan, with_data=False, script=main_download(plan) == "bundle")
    prints = [hashlib.sha256(f"{cell.id}\n{cell.source}".encode()).hexdigest()[:16] for cell in cells]
    return [(mark, "" if mark in shown else _cell(cell)) for mark, cell in zip(prints, cells, strict=True)]


@lru_cache(maxsize=128)
def _cell(cell: Cell) -> str:
    if cell.kind == "markdown":
        return f'<div class="prose-cell">{_MARKDOWN.render(cell.source)}</div>'
    if cell.kind == "hidden":  # Long and seldom opened, so not worth the time to colour.
        return str(
            Markup("<details><summary>{}</summary><pre>{}</pre></details>").format(cell.title, cell.source)
        )
    return f"<pre>{highlight(cell.source, _LEXER, _FORMATTER)}</pre>"
