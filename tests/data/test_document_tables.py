"""A long table in each format: its pieces and its statements name the columns, and pairs keep to them."""

import io

import docx
import pytest
from fpdf import FPDF

from lora_kit.documents.folders import to_document
from lora_kit.documents.pairs import Pair, at_its_sentence, is_supported, split_statements

COLUMNS = ["Part", "Use", "Unit price", "Units in stock"]
ROWS = [[f"Valve V{n}", "for sea water", f"{n + 10}.50", str(n + 200)] for n in range(70)]
ROWS[5][2] = ""
TABLE = [COLUMNS, *ROWS]
CLOSING = "All of these parts are sent from the harbour within a week."


def lines(rows):
    return "\n".join(["Parts", "", *rows, "", CLOSING]).encode()


def markdown():
    return lines(f"| {' | '.join(row)} |" for row in [COLUMNS, ["---"] * 4, *ROWS])


def html():
    rows = ("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in TABLE)
    return lines(["<table>", "<tr><th colspan=4>Price list</th></tr>", *rows, "</table>"])


def aligned(rule=""):
    header, *rows = ("".join(cell.ljust(16) for cell in row).rstrip() for row in TABLE)
    return lines(filter(None, [rule, header, rule, *rows, rule]))


def word():
    document = docx.Document()
    table = document.add_table(0, 4)
    for row in TABLE:
        for cell, text in zip(table.add_row().cells, row, strict=True):
            cell.text = text
    document.add_paragraph(CLOSING)
    document.save(file := io.BytesIO())
    return file.getvalue()


class WithFooter(FPDF):
    def footer(self):
        self.set_y(-15)
        self.cell(0, 10, f"Page {self.page_no()}", align="C")


def pdf(**layout):
    document = WithFooter()
    document.add_page()
    document.set_font("helvetica", size=11)
    with document.table(TABLE, text_align="LEFT", line_height=5.5, **layout):
        pass
    document.ln(5)
    document.multi_cell(0, 5, CLOSING)
    return bytes(document.output())


DOCUMENTS = {
    "a.md": markdown,
    "html.md": html,
    "a.html": html,
    "a.docx": word,
    "aligned.txt": aligned,
    "tabs.txt": lambda: lines(map("\t".join, TABLE)),
    "commas.txt": lambda: lines(map(",".join, TABLE)),
    "a.rst": lambda: aligned("  ".join(["=" * 14] * 4)),
    "a.pdf": pdf,
    "wrapped.pdf": lambda: pdf(col_widths=(3, 1, 3, 3), repeat_headings=0),
}


@pytest.mark.parametrize("name", DOCUMENTS)
def test_every_piece_of_a_long_table_and_every_statement_names_the_columns(name):
    passages = [row["text"] for row in to_document(name, lambda _: DOCUMENTS[name](), 256).passages]
    pieces = [text for text in passages if "Valve" in text]
    assert len(pieces) > 3 and all(column in text for text in pieces for column in COLUMNS)
    statements = [each for text in passages for each in split_statements(text)]
    assert [each for each in statements if "Valve" in each] == [
        "; ".join(f"{column}: {cell}" for column, cell in zip(COLUMNS, row, strict=True) if cell)
        for row in ROWS
    ]
    assert CLOSING in " ".join(statements)


@pytest.mark.parametrize(
    ("question", "answer", "kept"),
    [
        ("What is the unit price of valve V60?", "70.50", True),
        ("What is the price of valve V60?", "The price is 70.50.", True),
        ("How many units of valve V60 are in stock?", "260", True),
        ("Which part has a unit price of 70.50?", "Valve V60.", True),
        ("What is valve V60 used for?", "For sea water.", True),
        ("What is the price of valve V60?", "260", False),
        ("What is the unit price of valve V60?", "It has 260 units in stock.", False),
        ("How much does valve V60 cost?", "260", False),
        ("What is the price of valve V60?", "71.50", False),
        ("Which part has a price of 260?", "Valve V60.", False),
    ],
)
def test_a_number_is_kept_only_under_its_own_column_and_row(question, answer, kept):
    passages = to_document("a.md", lambda _: markdown(), 256).passages
    [text] = [row["text"] for row in passages if "V60 " in row["text"]]
    assert "V61 " in text
    [sentence] = [each for each in split_statements(text) if "V60" in each]
    pair = at_its_sentence(Pair(question, answer, sentence, text, "a.md", "model"))
    assert is_supported(pair, "Parts") == kept


@pytest.mark.parametrize(
    "text",
    [
        "| Weight | 5 kg |\n|---|---|\n| Height | 30 cm |\n| Colour | red |",
        "The pump is oiled daily.  Then it rests\nuntil the morning comes.  It is loud.",
        "1.   Open the valve\n2.   Close the hatch\n3.   Start the pump",
    ],
)
def test_what_has_no_header_is_given_none(text):
    assert ": " not in " ".join(split_statements(text))
