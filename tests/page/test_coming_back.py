"""Last week's notebook, its corrected sheet and its results, in whatever order they are dropped."""

from itertools import permutations

import pytest

from notebook_builder import check
from tests.data.test_review import review_of
from tests.page.files import LABELS, MESSAGES, sheet, zipped
from tests.page.form import Page
from tests.page.visitor import recipe_in, rows_in

pytestmark = pytest.mark.usefixtures("offline")
ROWS = sheet({"message": MESSAGES, "team": LABELS})


@pytest.fixture
def brought(page, tmp_path):
    """The files of a run, with the first row's label corrected."""
    notebook = page.bring("rows.csv", ROWS).download()
    review = review_of(check(page.order().located), tmp_path, suggested="card")
    review[0]["team"] = "parcel"
    predictions = sheet({"prompt": MESSAGES[:3], "expected": LABELS[:3], "answer": LABELS[:3]})
    results = {"report.json": "{}", "adapter/adapter_config.json": "{}", "predictions.csv": predictions}
    corrected = sheet({name: [row[name] for row in review] for name in review[0]})
    return {"last.ipynb": notebook, "review.csv": corrected, "results.zip": zipped(results)}


def assert_corrected(page):
    rows = rows_in(page.download())["train"]
    labels = {row["messages"][0]["content"]: row["messages"][-1]["content"] for row in rows}
    assert labels == dict(zip(MESSAGES, ["parcel", *LABELS[1:]], strict=True))


def test_the_sheet_corrects_its_notebook_in_either_order(brought, tmp_path):
    for names in permutations(("last.ipynb", "review.csv")):
        page = Page(tmp_path)
        for name in names:
            page.bring(name, brought[name])
        assert_corrected(page)


def test_files_that_are_dropped_together_each_find_their_place(brought, tmp_path):
    without_notebook = {name: brought[name] for name in ("review.csv", "results.zip")} | {"rows.csv": ROWS}
    for files in (brought, without_notebook):
        page = Page(tmp_path).bring("3 files.zip", zipped(files), several=True)
        assert page.form["data.earlier_run"] == "results.zip"
        assert_corrected(page)
    next_week = Page(tmp_path).bring("next.ipynb", page.download())
    assert next_week.form["data.earlier_run"] == "results.zip"
    assert next_week.bring("review (1).csv", brought["review.csv"]).form["data.earlier_run"] == ""


def test_a_private_run_keeps_the_name_of_each_weeks_sheet(brought, other):
    other.set({"goal": "classifier", "data.read_in_notebook": True, "data.source": "/content/rows.csv"})
    for name in ("first.csv", "second.csv"):
        other.bring(name, brought["review.csv"])
    assert (
        recipe_in(other.download())["data"]["more_source"] == "first.csv\nsecond.csv"
        and not other.state.files
    )
