"""Unlabelled rows, a stable hold-out, and sheets that come back, as far as no model is needed."""

import csv
import gzip
import json
import random
import zipfile
from pathlib import Path

import openpyxl
import pytest

from lora_kit.export.spreadsheets import write_csv
from lora_kit.io.answer_kinds import last_answer, question_of
from lora_kit.io.label_names import nearest_label, parse_labels
from lora_kit.kinds.loading import load_rows
from lora_kit.kinds.splitting import split
from lora_kit.review.more_files import add_rows
from lora_kit.review.sheet import Sheet, ToReview
from notebook_builder import Recipe, RecipeError, build, check
from notebook_builder.cli import main
from notebook_builder.data.coming_back import open_with_files, option_for
from notebook_builder.data.packed import read_parts
from tests.support.tiny_media import clip, tones, write_zip

pytestmark = pytest.mark.usefixtures("offline", "in_folder")

LABELS = ["billing", "refund", "delivery"]
NAMED = {"classify.labels": LABELS}


@pytest.fixture
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def tickets(count=120, start=0, labelled=lambda n: True):
    return [
        {
            "message": f"This is the ticket number {n}",
            "team": LABELS[n % 3] * labelled(n),
            "email": f"u{n}@x.org",
        }
        for n in range(start, start + count)
    ]


def save(name, rows, encoding="utf-8", delimiter=","):
    with Path(name).open("w", encoding=encoding, errors="replace", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)
    return name


def read(name):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def plan(source="rows.csv", more="", changes=(), method="classify"):
    return check(
        Recipe(method=method).override({"data.source": source, "data.more_source": more, **dict(changes)})
    )


def codes(made, *levels):
    return [problem.code for problem in made.problems if problem.level in (levels or ("error",))]


def said(made, code):
    return " ".join(problem.message for problem in made.problems if problem.code == code)


def answers(made):
    return {question_of(row): last_answer(row) for row in made.data.selection.rows}


def review_of(made, folder, count=9, suggested="refund"):
    """The sheet that a run of this plan would write for its first rows. Every third is drawn at random."""
    train = made.data.selection.train
    listed = [ToReview(row, suggested, "Why", at % 3 == 2) for at, row in enumerate(train.rows[:count])]
    Sheet(train, train.mapping).write_review(folder, listed, LABELS)
    return read(folder / "review.csv")


def held_out(made):
    """As the notebook's Data cell does it."""
    selection, kind = made.data.selection, made.data.selection.train.options.kind
    carried = json.loads(gzip.decompress(selection.packed.content))
    more = {"sides": carried.get("more", ()), "earlier": carried.get("earlier", ())}
    parts = split(
        load_rows(carried["train"], kind), seed=42, answers=made.workload.problem_type or "auto", **more
    )
    assert len(parts.eval_rows) == selection.held_out
    return set(map(question_of, parts.eval_rows))


@pytest.mark.parametrize(
    ("given", "labels"),
    [
        ("a, b c,d", {"a": "", "b c": "", "d": ""}),
        ("[a, b]", {"a": "", "b": ""}),
        ("a: one, two\r\n\n- b, c\nx:y", {"a": "one, two", "b, c": "", "x:y": ""}),
        ("a: one, or two, b: three", {"a": "one, or two", "b": "three"}),
        (["a", {"b": "two\nlines"}, 3], {"a": "", "b": "two lines", "3": ""}),
        ({"a": None, "bug: UI": "two"}, {"a": "", "bug: UI": "two"}),
        ("['a', \"b\"]", {"a": "", "b": ""}),
    ],
)
def test_labels_are_named_as_people_write_them(given, labels):
    assert parse_labels(Recipe(classify={"labels": given}).classify.labels) == labels


@pytest.mark.parametrize(
    ("label", "meant"),
    [
        ("biling", "billing"),
        ("refnud", "refund"),
        ("BILLING", ""),
        ("shipping", ""),
        ("level 3", ""),
        ("no", ""),
    ],
)
def test_only_a_slip_is_taken_for_a_misspelling(label, meant):
    assert nearest_label(label, [*LABELS, "level 1", "go"]) == meant


@pytest.mark.parametrize(
    "columns", [["message"], ["message", "email"], ["message", "team"], ["message", "label"]]
)
def test_a_sheet_without_labels_asks_for_their_names(columns):
    save(
        "rows.csv",
        [{name: row.get(name, "") for name in columns} for row in tickets(labelled=lambda n: False)],
    )
    [error] = plan().errors
    assert (error.code, error.key) == ("labels_needed", "classify.labels")
    made = plan(changes=NAMED)
    assert codes(made, "error", "warning") == [] and made.workload.labels == dict.fromkeys(LABELS, 0)
    assert (made.data.selection.count, made.data.selection.held_out) == (120, 0)


def test_a_column_of_something_else_is_not_taken_for_the_named_labels():
    save("rows.csv", [{"text": row["message"], "category": "ab"[n % 2]} for n, row in enumerate(tickets())])
    assert set(answers(plan(changes=NAMED)).values()) == {""}


def test_labelled_and_unlabelled_rows_share_a_file_and_only_the_first_are_measured():
    save("rows.csv", tickets(300, labelled=lambda n: n < 90))
    [offer] = [problem for problem in plan().problems if problem.code == "unlabelled_rows"]
    made = plan(changes=offer.fixes[0].changes)
    assert made.workload.labels == dict.fromkeys(LABELS, 30) and not made.cross_validates
    assert len(held := held_out(made)) == 20 and all(answers(made)[text] for text in held)


def test_a_misspelt_label_in_the_file_is_named_with_its_row():
    rows = tickets()
    rows[4]["team"] = "refnud"
    save("rows.csv", rows)
    made = plan(changes=NAMED)
    assert codes(made) == ["misspelt_label"] and "line 6" in made.errors[0].message
    assert codes(plan(changes={"classify.labels": [*LABELS, "refnud"]})) == []


def test_drafting_is_in_the_estimate_and_a_small_drafter_is_warned_of():
    save("rows.csv", tickets(labelled=lambda n: False))
    plain, drafted = plan(changes=NAMED), plan(changes=NAMED | {"classify.draft_labels": True})
    assert drafted.memory.fits and drafted.memory.peak_gib > plain.memory.peak_gib + 5
    assert codes(drafted, "error", "warning") == [] and drafted.writing.minutes[0] > 0
    small = {"classify.draft_labels": True, "classify.drafter": "Qwen/Qwen2.5-1.5B-Instruct"}
    assert codes(plan(changes=NAMED | small), "warning") == ["drafter_small"]


@pytest.mark.parametrize("method", ["classify", "sft"])
def test_the_hold_out_goes_by_content_and_has_every_label(method):
    rows, columns = tickets(600), {"data.prompt_column": "message", "data.response_column": "team"}
    first = held_out(plan(save("rows.csv", rows), changes=columns, method=method))
    random.Random(0).shuffle(rows)
    assert held_out(plan(save("sorted.csv", rows), changes=columns, method=method)) == first
    grown = held_out(plan(save("grown.csv", rows + tickets(30, 600)), changes=columns, method=method))
    assert len(first - grown) <= 3 and len({int(text.split()[-1]) % 3 for text in first}) == 3


@pytest.mark.parametrize("seed", range(3))
def test_week_after_week_no_row_changes_sides_and_no_correction_is_lost(seed, tmp_path):
    chance = random.Random(seed)
    save("rows.csv", tickets(100))
    assert main(["build", "goal=classifier", "data.source=rows.csv", "-o", "0.ipynb"]) == 0
    made = check(Recipe.load("0.ipynb"))
    for week in range(1, 4):
        before, wanted, sheet = held_out(made), answers(made), review_of(made, tmp_path, 60)
        for row in chance.sample(sheet, 25):
            row["team"] = wanted[row["message"]] = chance.choice(LABELS)
        new = tickets(chance.randrange(1, 90), 1000 * week)
        files = [f"{week - 1}.ipynb", save("review.csv", chance.sample(sheet, 60)), save("new.csv", new)]
        assert main(["build", *files, "-o", f"{week}.ipynb"]) == 0
        for name in ("review.csv", "new.csv", "rows.csv"):
            (tmp_path / name).unlink(missing_ok=True)
        made = check(open_with_files([tmp_path / f"{week}.ipynb"], [])[0])
        assert held_out(made) & wanted.keys() == before
        assert answers(made) == wanted | {row["message"]: row["team"] for row in new}
        made.data.selection.train.mapping = "from_labelled_text", {"prompt": "message", "response": "team"}
    assert '"prompt": "message", "response": "team"' in (tmp_path / "3.ipynb").read_text().replace('\\"', '"')


def test_the_sheet_has_only_the_columns_that_were_read_unless_the_notebook_read_the_file(tmp_path):
    made = plan(save("rows.csv", tickets()))
    assert list(review_of(made, tmp_path)[0]) == ["message", "team", "suggested", "reason", "review_id"]
    assert "x.org" not in str(read_parts(build(made.recipe).save("a.ipynb")[0]))
    private = load_rows("rows.csv", "labelled_texts")
    Sheet(private, private.mapping).write_review(
        tmp_path, [ToReview(private.rows[1], "billing", "Why")], LABELS
    )
    assert read("review.csv")[0]["email"] == "u1@x.org"
    assert len(list(tmp_path.glob("review-*.csv"))) == 1  # The first may have been filled in.


def test_the_workbook_offers_the_labels_and_comes_back(tmp_path):
    made = plan(save("rows.csv", tickets(labelled=lambda n: False)), changes=NAMED)
    review_of(made, tmp_path)
    book = openpyxl.load_workbook("review.xlsx")
    [rule] = book["review"].data_validations.dataValidation
    assert "B2" in rule.sqref and not rule.showErrorMessage
    assert [cell.value for [cell] in book["labels"][rule.formula1.partition("!")[2]]] == LABELS
    book["review"]["B2"], book["review"]["B4"], book["review"]["C5"] = "Delivery", "complaint", "billing"
    book.save("filled.xlsx")
    assert option_for(tmp_path / "filled.xlsx") == "data.more_source" and not option_for(
        tmp_path / "rows.csv"
    )
    back = plan(more="filled.xlsx", changes=NAMED)
    assert [*answers(back).values()][:5] == ["delivery", "", "complaint", "billing", ""]
    assert "3 rows labelled" in said(back, "rows_changed") and "complaint" in back.workload.labels
    assert held_out(back) == {"This is the ticket number 2"}  # The one that was drawn at random.


def test_an_untouched_sheet_changes_nothing(tmp_path):
    made = plan(save("rows.csv", tickets(labelled=lambda n: n % 2)), changes=NAMED)
    review_of(made, tmp_path)
    back = plan(more="review.csv", changes=NAMED)
    assert answers(back) == answers(made) and codes(back, "error", "warning") == ["nothing_changed"]
    alone = plan("review.csv", changes=NAMED)
    assert [*answers(alone).values()] == [*answers(made).values()][:9]


def test_a_models_labels_never_come_back_as_a_persons():
    rows = [
        {"text": row["message"], "model_label": row["team"], "labelled_by": "a model"} for row in tickets()
    ]
    assert set(answers(plan(save("model_labels.csv", rows), changes=NAMED)).values()) == {""}


def test_a_sheet_that_excel_sorted_filtered_and_saved_still_matches(tmp_path):
    texts = ["007", "=1+1", "Żółć żółć", "1-2", "two\nlines", "TRUE story"]
    rows = [{"text": text, "label": "01"} for text in texts] + [
        {"text": f"T {n}", "label": "02"} for n in range(9)
    ]
    sheet = review_of(plan(save("rows.csv", rows)), tmp_path, suggested="02")
    assert sheet[1]["text"] == "'=1+1"
    for row, shown in zip(sheet, ["7", "2", "Żółć żółć", "2-Jan"], strict=False):
        row["text"], row["label"] = shown, "2"
    saved = [{"note": "", **row, "suggested": "2", "label": row["label"].lstrip("0")} for row in sheet[:7]]
    back = plan(more=save("back.csv", saved[::-1], "cp1252", ";"))
    assert [answers(back)[text] for text in texts] == ["02"] * 4 + ["01"] * 2 and len(answers(back)) == 15


def test_written_answers_are_corrected_unless_saving_changed_them(tmp_path):
    given = ["Łódź", "2024-01-05", "wrong", "kept", *(f"answer {n}" for n in range(30))]
    save("rows.csv", [{"question": f"Q{n}", "answer": text} for n, text in enumerate(given)])
    sheet = review_of(plan(method="sft"), tmp_path, suggested="other")
    sheet[1]["answer"], sheet[2]["answer"], sheet[3]["answer"], sheet[4]["suggested"] = (
        "1/5/2024",
        "right",
        "",
        "x",
    )
    sheet.append(dict.fromkeys(sheet[0], "") | {"question": "Typed in", "answer": "new"})
    back = plan(more=save("back.csv", sheet, "cp1252"), method="sft")
    assert [*answers(back).values()] == [*given[:2], "right", *given[3:], "new"]
    assert {"answer_mangled", "answer_emptied", "suggestion_edited"} <= {*codes(back, "warning")}
    assert "lines 2 and 3" in said(back, "answer_mangled")


def test_a_misspelt_correction_is_named_with_its_row_and_the_nearest_label(tmp_path):
    sheet = review_of(plan(save("rows.csv", tickets())), tmp_path)
    sheet[3]["team"] = "delivry"
    [error] = plan(more=save("back.csv", sheet)).errors
    assert (
        error.code == "misspelt_label"
        and "line 5 of back.csv" in error.message
        and "'delivery'" in error.message
    )


def test_corrections_that_conflict_are_shown(tmp_path):
    sheet = review_of(plan(save("rows.csv", tickets())), tmp_path, suggested="billing")
    for name, label in {"ann.csv": "refund", "bob.csv": "delivery", "cat.csv": "billing"}.items():
        save(name, [sheet[0] | {"team": label}, *sheet[1:]])
    assert codes(plan(more="ann.csv\ncat.csv\nann.csv")) == []  # Cat left the row as it was.
    with zipfile.ZipFile("both.zip", "w") as both:
        both.write("ann.csv"), both.write("bob.csv")
    save("torn.csv", [sheet[0] | {"team": "refund", "suggested": "delivery"}])
    for more in ("ann.csv\nbob.csv", "both.zip", "torn.csv"):
        [error] = plan(more=more).errors
        assert (
            error.code == "conflicting_corrections"
            and "'refund'" in error.message
            and "'delivery'" in error.message
        )


def test_a_sheet_of_other_rows_or_without_its_answers_is_refused(tmp_path):
    sheet = review_of(plan(save("rows.csv", tickets())), tmp_path)
    assert codes(plan(save("other.csv", tickets(start=500)), "review.csv")) == ["rows_not_found"]
    save("cut.csv", [{name: cell for name, cell in row.items() if name != "team"} for row in sheet])
    assert codes(plan(more="cut.csv")) == ["review_lacks_answers"]
    assert codes(plan(more="gone.csv")) == ["no_such_file"]
    assert codes(plan(changes={"data.earlier_run": "rows.csv"})) == ["no_predictions"]


def test_a_sheet_without_its_ids_is_matched_by_its_texts(tmp_path):
    sheet = review_of(plan(save("rows.csv", tickets())), tmp_path)
    sheet[0]["team"] = "delivery"
    back = plan(more=save("back.csv", [{k: v for k, v in row.items() if k != "review_id"} for row in sheet]))
    assert [*answers(back).values()] == ["delivery", *(row["team"] for row in tickets()[1:])]


def test_several_labels_are_corrected_as_the_file_parts_them(tmp_path):
    rows = [{"text": f"T {n}", "label": ["a,b", "b", "c,a", "c"][n % 4]} for n in range(40)]
    sheet = review_of(plan(save("rows.csv", rows)), tmp_path)
    sheet[1]["label"] = "b; C"
    assert answers(plan(more=save("back.csv", sheet)))["T 1"] == "b,c"


@pytest.mark.parametrize(
    ("method", "row"),
    [
        ("sft", lambda n: {"prompt": f"Q{n % 3}", "response": f"A{n}"}),
        ("sft", lambda n: {"text": f"Some text {n}"}),
        ("dpo", lambda n: {"prompt": f"Q{n}", "chosen": "Yes", "rejected": "No"}),
        ("grpo", lambda n: {"question": f"Q{n}", "answer": str(n)}),
    ],
)
def test_several_files_are_given_together_for_any_task(method, row, tmp_path):
    files = [
        tmp_path / save("a.csv", [*map(row, range(30))]),
        tmp_path / save("b.csv", [*map(row, range(25, 50))]),
    ]
    made = check(open_with_files(files, [f"method={method}"])[0])
    assert codes(made) == [] and made.data.selection.count == 50
    assert "20 rows added, 5 rows there already" in said(made, "rows_changed")


def test_a_private_file_takes_its_corrections_in_the_notebook(tmp_path):
    sheet = review_of(plan(save("rows.csv", tickets())), tmp_path)
    sheet[0]["team"] = "refund"
    first = load_rows("rows.csv", "labelled_texts")
    merged = add_rows(first, [save("back.csv", sheet), save("new.csv", tickets(80, 500))], seed=3)
    assert last_answer(merged.rows[0]) == "refund" != last_answer(first.rows[0]) and len(merged.rows) == 200
    before, after = (set(map(question_of, split(each, seed=3).eval_rows)) for each in (first, merged))
    assert after & set(map(question_of, first.rows)) == before
    sheet[0]["team"] = "refnud"
    with pytest.raises(RuntimeError, match="refnud"):
        add_rows(first, [save("back.csv", sheet)])


def test_the_rows_that_an_earlier_run_answered_are_held_out_again(tmp_path):
    made = plan(save("rows.csv", tickets(300)))
    texts = sorted(answers(made).keys() - held_out(made))[:10]
    write_csv(
        tmp_path / "predictions.csv", ["prompt", "expected", "answer"], [[text, "a", "b"] for text in texts]
    )
    assert option_for(tmp_path / "predictions.csv") == "data.earlier_run"
    assert held_out(plan(changes={"data.earlier_run": "predictions.csv"})) >= set(texts)


def test_a_notebook_whose_rows_are_in_a_second_download_needs_that_beside_it(tmp_path, monkeypatch):
    monkeypatch.setattr("notebook_builder.data.selection.EMBED_BYTES", 10)
    made = plan(save("rows.csv", tickets()))
    notebook, second = build(made.recipe).save(tmp_path / "a.ipynb")
    files = [notebook, tmp_path / save("new.csv", tickets(5, 500))]
    (tmp_path / "rows.csv").unlink()
    assert check(open_with_files(files, [])[0]).data.selection.count == 125
    second.unlink()
    with pytest.raises(RecipeError) as refusal:
        open_with_files(files, [])
    assert refusal.value.problems[0].code == "missing_second_file"


def test_tables_that_are_zipped_together_are_joined_unless_they_differ():
    for name, other in {"alike.zip": tickets(30, 500), "unlike.zip": [{"a": "1", "b": "2"}]}.items():
        with zipfile.ZipFile(name, "w") as both:
            both.write(save("north.csv", tickets()))
            both.write(save("south.csv", other))
    assert plan("alike.zip").data.selection.count == 150 and codes(plan("unlike.zip")) == ["several_tables"]


def test_two_further_files_that_label_a_new_row_differently_conflict():
    save("rows.csv", tickets())
    save("a.csv", tickets(9, 500))
    save("b.csv", [row | {"team": "billing"} for row in tickets(1, 500)] + tickets(9, 600))
    assert codes(plan(more="a.csv\nb.csv")) == ["conflicting_corrections"]


def test_a_private_run_keeps_reading_each_weeks_sheet(tmp_path):
    private = {"method": "classify", "data.source": "rows.csv", "data.read_in_notebook": True}
    first = build(Recipe().override(private | {"data.more_source": "review.csv"})).save("a.ipynb")[0]
    assert open_with_files([first, Path("next.csv")], [])[0].data.more_source == "review.csv\nnext.csv"
    with pytest.raises(RecipeError) as refusal:
        open_with_files([first, Path("review.csv")], [])
    assert refusal.value.problems[0].code == "corrections_named_twice"
    with pytest.raises(RuntimeError, match="would replace"):
        add_rows(load_rows(save("rows.csv", tickets()), "labelled_texts"), ["rows.csv"], tmp_path)


def test_a_transcript_is_corrected_without_its_clip_and_more_clips_join(tmp_path):
    clips = write_zip(tmp_path / "tones.zip", tones())
    notebook = build(made_first := Recipe(goal="speech", data={"source": clips})).save("a.ipynb")[0]
    made = check(made_first)
    sheet = review_of(made, tmp_path)
    assert next(iter(sheet[0])) == "file_name"
    sheet[2][list(sheet[0])[1]] = "as it was really said"
    more = write_zip(tmp_path / "more.zip", {"x.wav": clip(123), "x.txt": b"a new one"})
    back = check(open_with_files([notebook, Path(save("back.csv", sheet)), Path(more)], [])[0])
    before = list(map(last_answer, made.data.selection.rows))
    assert codes(back) == [] and len(read_parts(build(back.recipe).save("b.ipynb")[0])["media"]) == 25
    assert [*map(last_answer, back.data.selection.rows)] == [
        *before[:2],
        "as it was really said",
        *before[3:],
        "a new one",
    ]
