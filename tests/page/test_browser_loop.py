"""From an unlabelled sheet to a notebook, and from that notebook and a corrected sheet to the next."""

import csv
import io

import pytest

from lora_kit.io.answer_kinds import last_answer, question_of
from lora_kit.kinds.loading import load_rows
from lora_kit.kinds.splitting import split
from lora_kit.review.sheet import Sheet, ToReview
from tests.page.visitor import cell_in, recipe_in, rows_in

pytestmark = pytest.mark.browser

LABELS = ["billing", "refund", "delivery"]
TEXTS = [f"What is wrong with my order number {n}?" for n in range(90)]


def review_of(notebook, folder, start):
    """The sheet that its run would write for 30 rows. Every third is drawn at random."""
    dataset = load_rows(rows_in(notebook)["train"], "labelled_texts")
    listed = [
        ToReview(row, "billing", "Why", at % 3 == 2) for at, row in enumerate(dataset.rows[start:][:30])
    ]
    Sheet(dataset, ("", {"prompt": "Message", "response": "label"})).write_review(folder, listed, LABELS)
    with (folder / "review.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def as_excel_saves(rows):
    """Sorted, with semicolons."""
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]), delimiter=";")
    writer.writeheader()
    writer.writerows(sorted(rows, key=lambda row: row["label"]))
    return text.getvalue()


def labels_in(notebook):
    return {question_of(row): last_answer(row) for row in rows_in(notebook)["train"] if last_answer(row)}


def held_out_by(notebook):
    carried = rows_in(notebook)
    parts = split(load_rows(carried["train"], "labelled_texts"), seed=42, sides=carried["more"])
    return set(map(question_of, parts.eval_rows))


def test_an_unlabelled_sheet_is_labelled_week_by_week(fresh, tmp_path):
    fresh.drop_files(
        {"orders.csv": "Message,Customer id\n" + "".join(f"{t},private-{n}\n" for n, t in enumerate(TEXTS))}
    )
    assert "No row has a label" in fresh.text("problems")
    fresh.box("classify.labels").fill("billing\nrefund: wants money back\ndelivery")
    first = fresh.download()
    assert '"refund": "wants money back"' in cell_in(first, "settings") and "label_rows" in cell_in(
        first, "labels"
    )
    assert labels_in(first) == {} and "private-" not in str(rows_in(first))

    sheet = review_of(first, tmp_path, 0)
    for at, row in enumerate(sheet[:24]):  # The suggestions of the last six stay untouched.
        row["label"] = LABELS[at % 2]
    fresh.start_over()
    fresh.drop_files(
        {"first.ipynb": first, "review.csv": as_excel_saves([sheet[0] | {"label": "biling"}, *sheet[1:]])}
    )
    assert "Did you mean 'billing'?" in fresh.text("problems")
    fresh.drop_files({"review.csv": as_excel_saves(sheet)})
    assert "24 rows labelled" in fresh.text("problems")
    second = fresh.download()
    wanted = {row["Message"]: row["label"] for row in sheet[:24]}
    assert labels_in(second) == wanted and held_out_by(second) == set(TEXTS[2:24:3])
    assert '"prompt": "Message"' in cell_in(second, "data") and len(rows_in(second)["train"]) == 90

    sheet = review_of(second, tmp_path, 20)
    sheet[0]["label"], sheet[10]["label"] = "delivery", "complaint"
    predictions = f"prompt,expected,answer\n{TEXTS[2]},billing,refund\n"
    fresh.start_over()
    fresh.drop_files(
        {"second.ipynb": second, "review.csv": as_excel_saves(sheet), "predictions.csv": predictions}
    )
    said = fresh.text("problems")
    assert "1 row corrected, 1 row labelled" in said and "New labels: 'complaint'" in said
    third = fresh.download()
    assert labels_in(third) == wanted | {TEXTS[20]: "delivery", TEXTS[30]: "complaint"}
    assert held_out_by(third) == held_out_by(second)
    assert rows_in(third)["earlier"] == [{"prompt": TEXTS[2], "answer": "refund"}]
    assert recipe_in(third)["classify"] == recipe_in(first)["classify"]
