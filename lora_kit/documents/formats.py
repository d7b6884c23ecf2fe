"""A document of any format as Markdown."""

import re

from ..io.decoding import decode_text, is_whole_text
from ..io.table import FileError, Table
from .pdf import read_pdf
from .web_pages import from_html
from .word import from_word

DOCUMENT_NAME = re.compile(r"(?i)\.(md|markdown|mdx|rst|txt|text|html?|xhtml|docx?|pdf)$")
HTML_OPENING = re.compile(rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html)")
FRONT_MATTER = re.compile(r"(?s)(---|\+\+\+)[ \t]*\n([\w-]+ ?[:=].{0,5000}?)\n\1[ \t]*\n")
# A block or a span of code, whose links are examples, or else a link.
LINK = re.compile(
    r"(?ms)^(```|~~~).*?(?:^\1|\Z)|`[^`\n]*`|(?<![\w\]])!?\[([^\[\]]{0,500})\]\((?:[^()\n]|\([^()\n]*\)){1,2000}\)"
)


def read_document(content: bytes, name: str, encoding: str = "auto") -> tuple[str, list[str]]:
    """The text, and remarks on how it was read. Raises FileError with why it cannot be."""
    ending, table = name.rpartition(".")[2].lower(), Table()
    if content.startswith(b"%PDF-") or ending == "pdf":
        return read_pdf(content)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise FileError(
            "unsupported_format",
            "It is an old or password-protected Office file. Save it as .docx, without a password.",
        )
    if ending == "docx" or content.startswith(b"PK\x03\x04"):
        return from_word(content)
    if (
        content.startswith((b"MIME-Version:", b"Message-ID:", b"Date:"))
        and b"multipart/related" in content[:2000]
    ):
        raise FileError(
            "unsupported_format",
            "It is a web archive, as Confluence exports for Word. Open it in Word, and save it as .docx.",
        )
    is_html = "htm" in ending or bool(HTML_OPENING.match(content))
    text = decode_text(content, encoding, table, markup=is_html)
    if not is_whole_text(text):
        text = text.encode(errors="surrogateescape").decode(errors="replace")
        table.note("damaged_characters", "Some characters are damaged, and stand as \ufffd.")
    text, images = re.subn(r"data:[\w/+.-]+;base64,[A-Za-z0-9+/=]+", "", text)
    is_markdown = ending in ("md", "markdown", "mdx")
    text, remarks = from_html(text) if is_html else from_markdown(text) if is_markdown else (text, [])
    remarks += ["The images that are written into it are left out."] if images else []
    return text, [note.message for note in table.notes] + remarks


def from_markdown(text: str) -> tuple[str, list[str]]:
    """Without a site generator's settings, but for the title, and without the addresses of links."""
    remarks = []
    if front := FRONT_MATTER.match(text):
        title, text = re.search(r"(?m)^title ?[:=] *(.+)", front[2]), text[front.end() :]
        if title and not text.lstrip().startswith("# "):
            text = "# " + title[1].strip("\"' ") + f"\n\n{text}"
        remarks.append("Its front matter is left out.")
    plain = LINK.sub(lambda found: found[0] if found[2] is None else found[2], text)
    remarks += ["The addresses of its links are left out."] if plain != text else []
    return with_markdown_tables(plain), remarks


def with_markdown_tables(text: str) -> str:
    """Markdown may hold tables in HTML. One in a code block is an example, and stays."""
    pattern = r"(?ims)^(```|~~~).*?(?:^\1|\Z)|^(<table\b.*?(?:(</table>)|\Z))"
    return re.sub(pattern, lambda found: from_html(found[2])[0] if found[3] else found[0], text)
