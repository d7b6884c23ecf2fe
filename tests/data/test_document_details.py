"""What converters lose or add: form values, numbers, running heads, menus and addresses."""

import io
import zipfile

import docx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from fpdf import FPDF

from lora_kit import load_rows
from lora_kit.documents.formats import read_document
from lora_kit.documents.pdf import mend_hyphens
from tests.support.tiny_media import write_zip

W = nsdecls("w")


@pytest.mark.parametrize(
    ("page", "expected", "is_told"),
    [
        ("<div role=navigation>Menu</div><p>Text.</p><footer>Foot</footer>", "Text.", True),
        ("<div>Menu</div><main><h1>Oil<a class=headerlink href=#a>¶</a></h1></main>", "# Oil", True),
        ('<p>See <a href="/wiki/Pump" title="A page">the pump</a>.', "See the pump.", True),
        (
            "<pre><span class=linenos>1</span>if a:\n<span class=linenos>2</span>  b()</pre>",
            "```\nif a:\n  b()\n```",
            False,
        ),
        (
            "<table><tr><td class=linenos><pre>1\n2</pre><td><pre>if a:\n  b()</pre></table>",
            "```\nif a:\n  b()\n```",
            False,
        ),
        (
            '<p><input type=checkbox checked> Oil <input type=checkbox> Gas <input value="7">',
            "☒ Oil ☐ Gas 7",
            False,
        ),
        ('<p>See <ac:link><ri:page ri:content-title="Oil" /></ac:link> now.', "See Oil now.", False),
        ("<ac:plain-text-body><![CDATA[a > b]]></ac:plain-text-body>", "```\na > b\n```", False),
        ("<font>a " * 1500, " ".join("a" * 1500), False),
        ("<div>a" * 1500, "\n".join("a" * 1500), True),
    ],
    ids=range(10),
)
def test_a_web_page_gives_its_own_text(page, expected, is_told):
    text, remarks = read_document(page.encode(), "a.html")
    assert (text.strip(), bool(remarks)) == (expected, is_told)


@pytest.mark.parametrize("front", ['---\ntitle: "Pump"\ndraft: false\n---', "+++\ntitle = 'Pump'\n+++"])
def test_markdown_loses_its_settings_and_addresses_but_not_those_in_code(front):
    text, remarks = read_document(f"{front}\nSee [oil](/a_(b)), not `[a](b)` or c[0](d).".encode(), "a.md")
    assert text == "# Pump\n\nSee oil, not `[a](b)` or c[0](d)." and len(remarks) == 2


def test_a_sites_sources_are_not_read_twice(tmp_path):
    path = write_zip(tmp_path / "a.zip", {"site/a/b.html": "<p>Once.", "site/_sources/a/b.rst.txt": "Once."})
    dataset = load_rows(path, quiet=True)
    assert [row["text"] for row in dataset.rows] == ["Once."] and dataset.files_used == len(
        dataset.files_left_out
    ) == 1


def lines_of(document, **more_parts):
    document.save(file := io.BytesIO())
    with zipfile.ZipFile(file, "a") as parts:
        for name, content in more_parts.items():
            parts.writestr(f"word/{name}.xml", content)
    return [
        line for line in read_document(file.getvalue(), "a.docx")[0].replace("\\", "").split("\n") if line
    ]


def test_word_paragraphs_have_the_numbers_that_word_shows():
    document = docx.Document()
    levels = [("upperRoman", "%1."), ("lowerLetter", "%1(%2)")]
    rules = "".join(
        f'<w:lvl w:ilvl="{at}"><w:start w:val="1"/><w:numFmt w:val="{style}"/><w:lvlText w:val="{text}"/></w:lvl>'
        for at, (style, text) in enumerate(levels)
    )
    numbering = document.part.numbering_part.element
    numbering.insert(0, parse_xml(f'<w:abstractNum {W} w:abstractNumId="70">{rules}</w:abstractNum>'))
    first, again = numbering.add_num(70), numbering.add_num(70)
    again.add_lvlOverride(0).add_startOverride(4)
    for text, own, level in [
        ("A", first, 0),
        ("B", first, 1),
        ("C", first, 1),
        ("D", again, 0),
        ("E", again, 1),
    ]:
        numbered = (
            document.add_paragraph(text, "Normal" if level else "Heading 1")
            ._p.get_or_add_pPr()
            .get_or_add_numPr()
        )
        numbered.get_or_add_ilvl().val, numbered.get_or_add_numId().val = level, own.numId
    for text, style in [("F", "List Number"), ("Note", "Normal"), ("G", "List Number"), ("H", "List Bullet")]:
        document.add_paragraph(text, style)
    assert lines_of(document) == [
        "# I. A",
        "I(a) B",
        "I(b) C",
        "# IV. D",
        "IV(a) E",
        "1. F",
        "Note",
        "2. G",
        "- H",
    ]


def test_word_keeps_ticks_drop_capitals_and_the_words_of_diagrams():
    document = docx.Document()
    document.add_paragraph("S")._p.get_or_add_pPr().append(parse_xml(f'<w:framePr {W} w:dropCap="drop"/>'))
    document.add_paragraph("toneware.")
    box = '<w:sdtPr><w14:checkbox><w14:checked w14:val="1"/></w14:checkbox></w:sdtPr>'
    mark = "<w:sdtContent><w:r><w:t>☒</w:t></w:r></w:sdtContent>"
    document.add_paragraph(" Oil")._p.insert(
        0, parse_xml(f"<w:sdt {nsdecls('w', 'w14')}>{box}{mark}</w:sdt>")
    )
    link = document.part.relate_to("shapes.xml", "diagramData", is_external=True)
    document.add_paragraph().add_run()._r.append(
        parse_xml(f'<dgm:relIds {nsdecls("dgm", "r")} r:dm="{link}"/>')
    )
    shapes = f"<a:t {nsdecls('a')}><a:p><a:t>Wedge</a:t></a:p><a:p><a:t>Trim</a:t></a:p></a:t>"
    assert lines_of(document, shapes=shapes) == ["Stoneware.", "☒ Oil", "Wedge; Trim"]


def read_pages(*pages):
    """Each is a list of x, y and the text to write there."""
    document = FPDF()
    document.set_font("helvetica", size=11)
    for page in pages:
        document.add_page()
        for piece in page:
            document.text(*piece)
    return read_document(bytes(document.output()), "a.pdf")


def test_running_heads_go_and_totals_stay():
    body = [
        (20, 40 + 5 * at, "and so the long sentence goes on from one line to the next one") for at in range(3)
    ]
    pages = [
        [(20, 15, "Handbook"), *body, (20, 250, f"total {7 * n}"), (20, 280, f"Page {n} of 3")]
        for n in (1, 2, 3)
    ]
    text, [remark] = read_pages(*pages)
    assert "Handbook" not in text and "Page" not in text and "Handbook" in remark
    assert text.count("total") == 3 and text.count("long sentence") == 9


def test_a_table_that_is_drawn_by_column_has_its_rows_and_a_hash_is_no_heading():
    columns = [["Glaze", "Shino", "Celadon", "Ash"], ["Cone", "ten", "ten", "six"]]
    cells = [
        (20 + 40 * x, 40 + 6 * y, text) for x, own in enumerate(columns) for y, text in enumerate(own) if text
    ]
    text, _ = read_pages([*cells, (20, 90, "# of bags")])
    assert "| Glaze | Cone |\n| --- | --- |\n| Shino | ten |\n| Celadon | ten |" in text
    assert text.endswith("\\# of bags")


def raw_pdf(text, annotations="", font=""):
    """One line in Helvetica. PDFium finds the objects without their table."""
    return f"""%PDF-1.4
1 0 obj <</Type/Catalog/Pages 2 0 R/AcroForm<</Fields[]>>>> endobj
2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj
3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents 4 0 R/Annots[{annotations}]
/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica{font}>>>>>>>> endobj
4 0 obj <<>> stream
BT /F 11 Tf 50 700 Td ({text}) Tj ET
endstream endobj
5 0 obj <<>> stream
2 beginbfchar <61> <06440627> <62> <062B> endbfchar
endstream endobj
trailer <</Root 1 0 R>>""".encode()


def test_a_forms_values_stand_with_their_questions():
    fields = [
        "/Tx/T(a)/V(Hall)/Rect[100 695 200 712]",
        "/Btn/T(b)/V/Yes/AS/Yes/AP<</N<</Yes 4 0 R>>>>/Rect[30 695 45 712]",
        "/Tx/T(c)/V(Below)/Rect[50 650 200 670]",
    ]
    content = raw_pdf("Room:", "".join(f"<</Type/Annot/Subtype/Widget/FT{each}>>" for each in fields))
    assert read_document(content, "a.pdf")[0].split() == ["☒", "Room:", "Hall", "Below"]


def test_the_letters_of_an_arabic_ligature_keep_their_order():
    assert read_document(raw_pdf("bab", font="/ToUnicode 5 0 R"), "a.pdf")[0] == "ثلاث"


def test_a_word_that_is_broken_at_a_lines_end_is_whole_again():
    broken = "tempera\ufffeture, a heat-proof heat\ufffeproof UTF\ufffe8 anti\ufffeAmerican"
    assert mend_hyphens(broken) == "temperature, a heat-proof heat-proof UTF-8 anti-American"
