"""HTML as Markdown: what a reader sees of the page's own text."""

from __future__ import annotations

import html
import re
from typing import TYPE_CHECKING

from ..io.table import FileError

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

MENUS = (
    "nav, [role=navigation], [role=search], [role=contentinfo], body > footer, body > .footer, body > #footer"
)
# The ¶ that links to a heading, and the line numbers that highlighters put before code.
MARKS = (
    "a.headerlink, a.hash-link, a.header-anchor, pre .linenos, pre .lineno, pre .ln, .line-numbers-rows, "
    "td.linenos, td.gutter, td.rouge-gutter"
)
CODE_TABLES = "table:has(td.linenos, td.gutter, td.rouge-gutter)"


def from_html(page: str) -> tuple[str, list[str]]:
    """The text, and remarks on what is left out. Raises FileError."""
    import html_to_markdown
    from selectolax.lexbor import LexborHTMLParser

    tree = LexborHTMLParser(with_confluence_macros(page) if "<ac:" in page else page)
    tree.strip_tags(["script", "style"])
    if not (body := tree.body):
        return "", []
    shown = _count_letters(body)
    mains = body.css("main, [role=main]")
    own = mains[0] if len(mains) == 1 and _count_letters(mains[0]) else body
    _remove(own, MENUS)
    remarks = ["Its menus and footers are left out."] if _count_letters(own) < shown else []
    for table in reversed(own.css(CODE_TABLES)):
        _remove(table, MARKS)
        if code := table.css_first("pre"):
            table.replace_with(code)
    _remove(own, MARKS)
    _write_out_fields(own)
    if own.css_first("a[href^='http'], a[href^='/']"):
        remarks.append("The addresses of its links are left out.")
    for link in reversed(own.css("a, font")):
        link.unwrap()
    options = html_to_markdown.ConversionOptions(
        extract_metadata=False,
        skip_images=True,
        compact_tables=True,
        sup_symbol="^",  # Else ten to the third would read 103.
        preprocessing=html_to_markdown.PreprocessingOptions(enabled=False),
    )
    try:
        result = html_to_markdown.convert(own.inner_html or "", options)
    except Exception as error:  # It raises nothing narrower.
        raise FileError("damaged_file", f"It cannot be read as HTML ({error!s:.100}).") from None
    if any("depth" in warning.message.lower() for warning in result.warnings):
        remark = "Too many of its tags are left open, so its text is read without headings or tables."
        return own.text(separator="\n", strip=True), [*remarks, remark]
    return result.content or "", remarks + [warning.message for warning in result.warnings[:3]]


def _count_letters(node: LexborNode) -> int:
    return len(node.text(strip=True))


def _remove(root: LexborNode, selector: str) -> None:
    # The inner ones go first, and one that several selectors match only once.
    for node in reversed({node.mem_id: node for node in root.css(selector)}.values()):
        if node.mem_id != root.mem_id:
            node.decompose()


def _write_out_fields(root: LexborNode) -> None:
    """What was ticked, typed or chosen in a form."""
    for field in root.css("input, select"):
        kind = (field.attributes.get("type") or "text").lower()
        if field.tag == "select":
            field.replace_with(", ".join(option.text() for option in field.css("option[selected]")))
        elif kind in ("checkbox", "radio"):
            field.replace_with("☒" if "checked" in field.attributes else "☐")
        elif kind not in ("hidden", "password", "submit", "button", "reset"):
            field.replace_with(field.attributes.get("value") or "")


def with_confluence_macros(page: str) -> str:
    """Confluence stores code and the titles of linked pages where no browser shows them."""
    page = re.sub(r'(?s)<ac:parameter (?![^>]*name="title")[^>]*(?<!/)>[^<]*</ac:parameter>', "", page)
    page = re.sub(r"(?s)<!\[CDATA\[(.*?)(?:\]\]>|\Z)", lambda found: html.escape(found[1]), page)
    page = re.sub(r"<(/?)ac:plain-text-body>", r"<\1pre>", page)
    return re.sub(
        r'<ri:\w+ [^<>]*?ri:(?:content-title|filename)="([^"]*)"[^<>]*>(?=\s*</ac:link>)', r"\1", page
    )
