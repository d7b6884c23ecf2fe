"""A document of any format as Markdown."""

import io
import re
import zipfile

from ..io.decoding import decode_text, is_whole_text
from ..io.table import FileError, Table, check_unpacked_size
from .pdf import read_pdf

DOCUMENT_NAME = re.compile(r"(?i)\.(md|markdown|mdx|rst|txt|text|html?|xhtml|docx?|pdf)$")
HTML_OPENING = re.compile(rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html)")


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
    text, remarks = from_html(text) if is_html else (with_markdown_tables(text), [])
    text, images = re.subn(r"data:[\w/+.-]+;base64,[A-Za-z0-9+/=]+", "", text)
    remarks += ["The images that are written into it are left out."] if images else []
    return text, [note.message for note in table.notes] + remarks


def with_markdown_tables(text: str) -> str:
    """Markdown may hold tables in HTML. One in a code block is an example, and stays."""
    pattern = r"(?ims)^(```|~~~).*?(?:^\1|\Z)|^(<table\b.*?(?:(</table>)|\Z))"
    return re.sub(pattern, lambda found: from_html(found[2])[0] if found[3] else found[0], text)


def from_word(content: bytes) -> tuple[str, list[str]]:
    import mammoth

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as parts:
            check_unpacked_size(
                10 * sum(each.file_size for each in parts.infolist() if ".xml" in each.filename)
            )
        styles = "p[style-name='Title'] => h1:fresh"
        result = mammoth.convert_to_html(io.BytesIO(content), style_map=styles, convert_image=lambda _: [])
    except FileError:
        raise
    except Exception:  # mammoth passes on whatever its parts raise.
        raise FileError("damaged_file", "It is not a whole Word file. Save or copy it again.") from None
    text, remarks = from_html(result.value)
    equations = any("oMath" in each.message for each in result.messages)
    return text, [*remarks, "Its equations are left out."] if equations else remarks


def from_html(html: str) -> tuple[str, list[str]]:
    """All that a reader sees, but for images and menus."""
    import html_to_markdown

    options = html_to_markdown.ConversionOptions(
        extract_metadata=False,
        skip_images=True,
        compact_tables=True,
        sup_symbol="^",  # Else ten to the third would read 103.
        exclude_selectors=["nav"],
        preprocessing=html_to_markdown.PreprocessingOptions(enabled=False),
    )
    try:
        result = html_to_markdown.convert(html, options)
    except Exception as error:  # It raises nothing narrower.
        raise FileError("damaged_file", f"It cannot be read as HTML ({error!s:.100}).") from None
    return result.content or "", [warning.message for warning in result.warnings[:3]]
