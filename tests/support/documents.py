"""One made-up text in each format, and a stand-in for a model that can write questions."""

import html
import io
import random
import textwrap

THINGS = ("pump", "valve", "mast", "boiler", "winch", "filter", "relay", "gauge")
DEEDS = ("is oiled", "gets a well-known test", "is checked, e.g. for rust,", "is cleaned by Zoë’s team")

# Run after a notebook's library. The tiny model really writes, and its noise is then replaced with pairs.
SCRIPTED_WRITER = r"""
import re
from lora_kit.documents import writing

def write_replies(writer, chats, count, sampling, plain=writing.write_replies):
    plain(writer, chats[:2], 1, sampling)
    sentences = [re.search("Sentence: (.*)", chat[-1]["content"])[1].rstrip(".").split() for chat in chats]
    forms = ("Q: {} what?\nA: {}", "Q: Please tell me now: {}?\nA: {}.", "Q: Do you know this, {}?\nA: {}")
    made_up = "\nQ: What about the pump and the station?\nA: Seventeen unicorns"
    return ["\n".join(form.format(" ".join(words[:-1]), words[-1]) for form in forms) + made_up for words in sentences]

writing.write_replies = write_replies
"""


def sections(count, paragraphs=3, seed=0):
    """Each is a heading with its paragraphs, and each of those a list of sentences that occur once."""
    chance, numbers = random.Random(seed), iter(range(10**9))

    def sentence():
        thing = chance.choice(THINGS)
        return (
            f"The {thing} of line {next(numbers)} {chance.choice(DEEDS)} every {chance.randint(2, 99)} days."
        )

    return [
        (f"Part {number}", [[sentence() for _ in range(chance.randint(2, 9))] for _ in range(paragraphs)])
        for number in range(count)
    ]


def as_text(parts, mark=""):
    blocks = (block for title, own in parts for block in (mark + title, *map(" ".join, own)))
    return "\n\n".join(textwrap.fill(block, 80, break_on_hyphens=False) for block in blocks).encode()


def as_markdown(parts):
    return as_text(parts, "## ")


def as_html(parts):
    body = "".join(
        f"<h2>{title}</h2>" + "".join(f"<p>{html.escape(' '.join(each))}" for each in own)
        for title, own in parts
    )
    head = "<meta charset=utf-8><title>Tab</title><style>p {color: red}</style><script>var a = 1</script>"
    return f"<!DOCTYPE html><html><head>{head}</head><body>{body}</body></html>".encode()


def as_word(parts):
    import docx  # The GPU kit imports this file, and has no python-docx.

    document = docx.Document()
    for title, own in parts:
        document.add_heading(title, 2)
        for paragraph in own:
            document.add_paragraph(" ".join(paragraph))
    document.save(file := io.BytesIO())
    return file.getvalue()


def as_pdf(parts):
    from fpdf import FPDF

    document = FPDF()
    document.core_fonts_encoding = "windows-1252"
    document.add_page()
    for title, own in parts:
        for size, text in [(15, title), *((11, " ".join(each)) for each in own)]:
            document.set_font("helvetica", size=size)
            document.multi_cell(0, size * 0.45, text, align="L", new_x="LMARGIN", new_y="NEXT")
            document.ln(3)
    return bytes(document.output())


FORMATS = {"md": as_markdown, "txt": as_text, "html": as_html, "docx": as_word, "pdf": as_pdf}
