"""Documents of each format, alone and together, as passages."""

import gzip
import io
import random
import re

import docx
import pytest
from fpdf import FPDF

from lora_kit.documents import pdf
from lora_kit.documents.passages import estimate_tokens, split_document
from lora_kit.io import archives
from notebook_builder import build, check
from notebook_builder.data.source import load_source
from notebook_builder.recipe import DataOptions
from tests.data.rows import as_split, codes, said
from tests.support.documents import FORMATS, as_html, as_markdown, as_pdf, as_text, sections
from tests.support.samples import recipe_of
from tests.support.tiny_media import picture, write_zip

PARTS = sections(12, paragraphs=14)


def words_of(rows):
    return " ".join(" ".join(re.sub(r"(?m)^#+ ", "", row["text"]) for row in rows).split())


def load_zip(tmp_path, files, **options):
    return load_source(DataOptions(source=write_zip(tmp_path / "files.zip", files), **options))


@pytest.mark.parametrize("ending", FORMATS)
def test_each_format_gives_the_same_sentences_all_of_them_in_order(load, ending):
    source = load(FORMATS[ending](PARTS), f"manual.{ending}")
    sentences = [
        each for title, own in PARTS for each in (title, *(one for paragraph in own for one in paragraph))
    ]
    assert (source.shape, source.problems) == ("text", ())
    assert words_of(source.rows) == " ".join(sentences)
    assert len(source.rows) > len(PARTS) and max(estimate_tokens(row["text"]) for row in source.rows) < 850
    if ending != "txt":  # Plain text has no headings to know.
        assert all(row["text"].endswith("days.") for row in source.rows)
        assert [row["section"] for row in source.rows if row["text"].startswith("#")] == [
            title for title, _ in PARTS
        ]


@pytest.mark.browser
def test_a_pdf_that_a_browser_printed_has_the_same_sentences_too(load):
    from playwright.sync_api import sync_playwright

    from tests.page.app import launch_browser

    with sync_playwright() as playwright:
        page = launch_browser(playwright).new_page()
        page.set_content(as_html(PARTS).decode())
        printed = load(page.pdf(), "manual.pdf")
    assert words_of(printed.rows) == words_of(load(as_markdown(PARTS), "manual.md").rows)
    assert {row["section"] for row in printed.rows} == {title for title, _ in PARTS}


CODE = "```python\ndef f():\n    # not a heading\n\n    return 1\n```"
TABLE = "| part | days |\n|---|---|\n| pump | 19 |\n| valve | 4 |"


def test_headings_stay_with_their_text_and_code_and_tables_stay_whole():
    prose = "It is oiled every day, and cleaned\nevery week. " * 6
    blocks = ("# Manual", "## Pump", prose, CODE, prose, TABLE, "Valve\n-----", prose, "    indented code")
    text = "\n\n".join(blocks)
    for tokens in range(45, 200, 7):
        rows = split_document(text, "a.md", tokens)
        texts = [row["text"] for row in rows]
        assert texts[0].startswith("# Manual\n\n## Pump\n\nIt is") and any(
            "Valve\n-----\n\nIt is" in each for each in texts
        )
        assert all(any(block in each for each in texts) for block in (CODE, TABLE, "    indented code"))
        assert not any(each.endswith("cleaned") for each in texts)
        assert {row["section"] for row in rows} == {"Manual > Pump", "Manual > Valve"}


def test_nothing_is_lost_of_any_text():
    pieces = [
        "# H\n",
        "\n",
        "\n\n",
        "word " * 9,
        "日本語の文。" * 30,
        "```\n",
        "- item\n",
        "    ",
        "| a |\n",
        "x" * 300,
        "😀",
        "> q\n",
        "===\n",
        "\x0c",
        "\0",
    ]
    for seed in range(60):
        chance = random.Random(seed)
        text = "".join(chance.choices(pieces, k=chance.choice((1, 5, 40, 400))))
        rows = split_document(text, "a.md", 32)
        assert "".join("".join(row["text"] for row in rows).split()) == "".join(text.split())


def test_a_hyphen_at_the_end_of_a_line_goes_only_where_the_word_has_none():
    assert (
        pdf.mend_hyphens("gene\uffferator, a generator, well\ufffeknown")
        == "generator, a generator, well-known"
    )


def test_text_as_people_save_it(load):
    plain = load(as_text(PARTS[:1]), "a.txt").rows
    saved = as_text(PARTS[:1]).decode().replace("\n", "\r\n")
    for content in (saved.encode("utf-16"), saved.encode("utf-8-sig"), saved.encode("cp1252")):
        assert load(content, "a.txt").rows == plain
    assert words_of(load(gzip.compress(as_markdown(PARTS[:1])), "a.md.gz").rows) == words_of(plain)


def locked_pdf():
    document = FPDF()
    document.add_page()
    document.set_encryption("owner", "user")
    return bytes(document.output())


def scanned_pdf(with_text=False):
    document = FPDF()
    document.add_page()
    document.image(io.BytesIO(picture()))
    if with_text:
        document.add_page()
        document.set_font("helvetica")
        document.cell(text="The second page has words.")
    return bytes(document.output())


def test_what_cannot_be_read_is_named_and_the_others_are_read(tmp_path):
    good = {
        "notes/10.md": "# Ten\n\nThe tenth.",
        "notes/2.html": "<p>The second.",
        "mixed.pdf": scanned_pdf(True),
    }
    bad = {
        "scan.pdf": (scanned_pdf(), "scanned"),
        "locked.pdf": (locked_pdf(), "password-protected"),
        "cut.pdf": (as_pdf(PARTS[:1])[:300], "damaged PDF"),
        "cut.docx": (b"PK\x03\x04 and no more", "not a whole Word file"),
        "old.doc": (b"\xd0\xcf\x11\xe0", "old or password-protected"),
        "empty.md": (b" \n", "no text"),
        "logo.png": (picture(), "not Markdown"),
        "../above.md": (b"Outside.", "outside"),
    }
    litter = dict.fromkeys(
        ("__MACOSX/notes/._2.html", "notes/.DS_Store", "~$draft.docx", ".git/HEAD", "Thumbs.db"), "x"
    )
    source = load_zip(tmp_path, good | {name: content for name, (content, _) in bad.items()} | litter)
    assert words_of(source.rows) == "The second page has words. The second. Ten The tenth."
    listed = {each.name: each for each in source.documents}
    assert listed.keys() == good.keys() | bad.keys()
    assert all(words in listed[name].remark and not listed[name].passages for name, (_, words) in bad.items())
    assert "give no text: 1." in listed["mixed.pdf"].remark
    assert not said(source, "error") and all(
        name in said(source, "warning") for name in bad if name != "logo.png"
    )


def test_a_lone_scan_is_an_error(load):
    assert "scanned_pdf" in codes(load(scanned_pdf(), "scan.pdf"), "error")


def test_a_folder_is_read_again_once_it_changes_and_no_link_leaves_it(tmp_path):
    (folder := tmp_path / "wiki/inner").mkdir(parents=True)
    (tmp_path / "secret.md").write_text("Not this.")
    (folder / "link.md").symlink_to(tmp_path / "secret.md")
    for text in ("First.", "Then this."):
        (folder / "page.md").write_text(text)
        source = load_source(DataOptions(source=str(folder.parent)))
        assert words_of(source.rows) == text and "file_outside_archive" in codes(source, "warning")


def test_the_limits_are_stated(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_FILES", 3)
    assert "more than 3 files" in said(load_zip(tmp_path, {f"{n}.md": "a" for n in range(4)}), "error")
    monkeypatch.setattr("lora_kit.io.table.MAX_UNPACKED_BYTES", 1_000_000)
    assert "Unpacked, it is over 1 MB" in said(
        load_zip(tmp_path, {"a.md": "a" * 1_000_001, "b.md": ""}), "error"
    )


@pytest.mark.parametrize(("documents", "per_document", "unit"), [(20, 2, "document"), (2, 20, "section")])
def test_whole_documents_or_sections_are_held_out(documents, per_document, unit):
    rows = [
        {"text": f"{d} {s} {n}", "document": f"{d}.md", "section": f"{d} {s}"}
        for d in range(documents)
        for s in range(per_document)
        for n in range(3)
    ]
    training, held_out = as_split(rows, seed=1)
    assert len(held_out) == 12 and len(training) == 108
    assert not {row[unit] for row in training} & {row[unit] for row in held_out}


def test_of_one_text_without_headings_the_end_is_held_out():
    rows = [{"text": str(n), "document": "a.txt", "section": ""} for n in range(40)]
    assert as_split(rows, seed=1)[1] == rows[-4:]


@pytest.mark.usefixtures("offline")
def test_passages_follow_the_length_and_come_back_from_a_notebook(tmp_path):
    (path := tmp_path / "manual.txt").write_bytes(as_text(PARTS))

    def rows(**changes):
        return check(recipe_of({"data.source": str(path)}, changes)).data.selection.rows

    assert len(rows(**{"training.max_length": 256})) > 3 * len(rows())
    assert len(rows(**{"documents.passage_length": "paragraph"})) == 15 * len(PARTS)
    packed = tmp_path / "data.json.gz"
    packed.write_bytes(build(recipe_of({"data.source": str(path)})).plan.data.selection.packed.content)
    assert rows(**{"data.source": str(packed)}) == rows()


def test_a_long_code_block_keeps_its_fence():
    rows = split_document("Code:\n\n```python\n" + "value = value + 1\n" * 99 + "```", "a.md", 60)
    assert any("```python\nvalue" in row["text"] for row in rows)


def test_a_power_stays_one_and_what_is_not_text_is_named(load):
    assert words_of(load(b"<p>10<sup>3</sup> litres", "a.html").rows) == "10^3^ litres"
    exported = load(b"See ![][a].\n\n[a]: <data:image/png;base64," + b"QUJD" * 9999 + b">", "a.md")
    assert len(exported.rows) == 1 and "document_remark" in codes(exported, "notice")
    archive = b"Date: Mon\nMIME-Version: 1.0\nContent-Type: multipart/related\n\n<html>"
    assert "unsupported_format" in codes(load(archive, "a.doc"), "error")
    document = docx.Document()
    document.add_paragraph("Formula:")._p.append(docx.oxml.OxmlElement("m:oMath"))
    document.save(file := io.BytesIO())
    assert "equations" in said(load(file.getvalue(), "a.docx"), "notice")


def test_a_scan_with_a_stamp_is_still_a_scan(load):
    document = FPDF()
    document.add_page()
    document.image(io.BytesIO(picture()), 0, 0, 210, 280)
    document.set_font("helvetica")
    document.cell(text="Scanned with a phone")
    assert "scanned_pdf" in codes(load(bytes(document.output()), "scan.pdf"), "error")
