"""From an FAQ sheet, through the page, to a notebook that trains a search."""

import openpyxl
import pytest

from tests.page.visitor import cell_in, recipe_in, rows_in

pytestmark = pytest.mark.browser


def test_an_faq_sheet_becomes_a_notebook_which_opens_again(visit, tmp_path):
    book = openpyxl.Workbook()
    rows = [[f"What is the price of size {n}?", f"Size {n} costs {n + 5} crowns."] for n in range(40)]
    for row in (["Question", "Answer"], *rows, ["Do you ship abroad?", None]):
        book.active.append(row)
    book.save(tmp_path / "faq.xlsx")
    (tmp_path / "returns.md").write_text("# Returns\n\nSend it back within 30 days.")
    visitor = visit()
    visitor.click("Search", "radio")
    visitor.choose_file("Upload a file", tmp_path / "faq.xlsx")
    assert "the passage is empty: row 42" in visitor.text("problems")
    assert visitor.page.locator(".tokens .trained").first.inner_text() == rows[0][1]
    visitor.unfold("documents")
    visitor.choose_file("Upload more passages", tmp_path / "returns.md")
    notebook = visitor.download()
    assert recipe_in(notebook)["method"] == "embed" and "SearchLoss(" in cell_in(notebook, "train")
    carried = rows_in(notebook)
    assert [[turn["content"] for turn in row["messages"]] for row in carried["train"]] == rows
    assert [passage["section"] for passage in carried["passages"]] == ["Returns"]

    (tmp_path / "earlier.ipynb").write_bytes(notebook)
    other = visit()
    other.choose_file("Open a recipe", tmp_path / "earlier.ipynb")
    assert rows_in(other.download()) == carried
