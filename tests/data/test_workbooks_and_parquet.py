import datetime
import gzip
import io
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.data.rows import chat, codes, pairs, said

HEADER = ["Question", "Answer"]
DAY = datetime.datetime(2024, 1, 2, 15, 4, 5)


def workbook(style=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
        if style:
            page["B2"].number_format = style
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()


def parquet(table):
    buffer = io.BytesIO()
    pq.write_table(table, buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("value", "style", "shown"),
    [
        (7.0, "General", "7"),
        (0.1 + 0.2, "General", "0.3"),
        (True, "General", "TRUE"),
        (7, "000", "007"),
        (7, "@", "7"),
        (0, "0.00", "0.00"),
        (2.675, "0.00", "2.68"),
        (0.125, "0.0%", "12.5%"),
        (-1234.5, "#,##0.00", "-1,234.50"),
        (3.5, '"$"#,##0.00', "$3.50"),
        (3.5, "#,##0.00\\ [$€-407]", "3.50 €"),
        (-3.5, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_)', "$(3.50)"),
        (5550123, "000\\-0000", "555-0123"),
        (DAY, "mm-dd-yy", "2024-01-02"),
        (DAY, "dd/mm/yyyy", "02/01/2024"),
        (DAY, "[$-409]mmmm\\ d\\,\\ yyyy;@", "January 2, 2024"),
        (DAY, "yyyy-mm-dd h:mm:ss", "2024-01-02 15:04:05"),
        (DAY.time(), "h:mm AM/PM", "3:04 PM"),
        (datetime.timedelta(hours=26, minutes=5), "[h]:mm:ss", "26:05:00"),
        ("one_x000D_\ntwo", "General", "one\ntwo"),
    ],
)
def test_cells_read_as_the_spreadsheet_shows_them(load, value, style, shown):
    assert pairs(load(workbook(style, FAQ=[HEADER, ["a", value]]), "a.xlsx")) == [("a", shown)]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_table_may_start_anywhere_and_keeps_its_row_numbers(load, pack):
    rows = [["Answers"], [], [None, *HEADER], [None, "a", "b"], [], [None, "c", "d", "check this"]]
    source = load(pack(workbook(FAQ=rows)), "misnamed.csv")
    assert (pairs(source), source.numbers, source.unit) == ([("a", "b"), ("c", "d")], [4, 6], "row")
    assert source.columns == (*HEADER, "column 4")


def test_of_several_sheets_the_likeliest_is_read_and_the_others_are_offered(load):
    content = workbook(
        Notes=[["Read me"]] * 5, Empty=[], March=[HEADER, ["a", "b"]], April=[HEADER, ["c", "d"]]
    )
    source = load(content, "a.xlsx")
    (problem,) = source.problems
    assert (pairs(source), problem.key) == ([("a", "b")], "data.sheet")
    assert [fix.changes for fix in problem.fixes] == [{"data.sheet": "Notes"}, {"data.sheet": "April"}]
    assert pairs(load(content, "a.xlsx", sheet="april")) == [("c", "d")]
    assert "'March', 'April'" in said(load(content, "a.xlsx", sheet="May"), "error")


def test_formulas_without_a_result_are_pointed_out(load):
    source = load(workbook(FAQ=[HEADER, ["a", "=1+1"], ["b", "c"]]), "a.xlsx")
    assert "unsaved_formulas" in codes(source) and source.dropped == 1


def test_an_error_cell_costs_its_row_only_in_a_column_that_is_used(load):
    rows = [[*HEADER, "Price"], ["a", "#REF!", 1], ["#N/A", "b", 2], [], ["c", "d", "#DIV/0!"]]
    source = load(workbook(FAQ=rows), "a.xlsx")
    assert (pairs(source), source.dropped) == ([("c", "d")], 2)
    assert source.left_out == {
        "'Answer' holds the error #REF!": [2],
        "'Question' holds the error #N/A": [3],
        "it is empty": [4],
    }
    assert not load(workbook(FAQ=rows), "a.xlsx", prompt_template="{Question} {Price}").rows


def test_parquet_values_become_text(load):
    table = pa.table({"prompt": [b"a", b"b", b"c"], "response": pa.array([0.1, None, 2.5], pa.float32())})
    source = load(parquet(table), "a.bin")
    assert (pairs(source), source.numbers, source.dropped) == ([("a", "0.1"), ("c", "2.5")], [1, 3], 1)


def test_parquet_does_not_lend_one_tool_call_the_arguments_of_another(load):
    def row(arguments):
        call = {"type": "function", "function": {"name": "f", "arguments": arguments}}
        return {"messages": [*chat("user: a"), {"role": "assistant", "content": "", "tool_calls": [call]}]}

    rows = [row({"x": 1}), row({"y": "2"})]
    assert load(parquet(pa.Table.from_pylist(rows)), "a.parquet").rows == rows


def test_a_column_without_a_name_is_not_taken_for_the_system_prompt(load):
    assert pairs(load(parquet(pa.table({"": [1], "prompt": ["a"], "response": ["b"]})))) == [("a", "b")]


def test_parquet_classes_are_read_by_name(load):
    features = {"info": {"features": {"label": {"names": ["bad", "fine"], "_type": "ClassLabel"}}}}
    table = pa.table({"text": ["a"], "label": [1]}, metadata={"huggingface": json.dumps(features)})
    assert pairs(load(parquet(table), "a.parquet", response_column="label")) == [("a", "fine")]
