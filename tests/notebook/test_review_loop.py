"""The loop of running, correcting review.csv and running again, executed on tiny models."""

import csv
import json
import zipfile

import pytest

from lora_kit.export.spreadsheets import write_csv
from notebook_builder import build
from notebook_builder.data.coming_back import open_with_files
from tests.support.samples import things, write_rows
from tests.support.tiny_encoders import make_tiny_encoder

pytestmark = pytest.mark.model


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return str(make_tiny_encoder(tmp_path_factory.mktemp("m"), "bert", "mean"))


@pytest.fixture
def classifier(short_run, encoder):
    usual = {"method": "classify", "model.id": encoder, "training.max_steps": 30, "output.merge": False}
    usual |= {"training.per_device_train_batch_size": 16, "optimizer.learning_rate": 0.004}
    return lambda rows, changes=(): short_run(usual | dict(changes), rows=rows)


@pytest.fixture
def run(kernel, tmp_path):
    def run(recipe, name="first.ipynb", **more):
        return kernel.run_all(build(recipe).save(tmp_path / name)[0], **more)

    return run


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def fill_in(tmp_path, column, truth, asked="text"):
    rows = [row | {column: truth[row[asked]]} for row in read_csv(tmp_path / "out/review.csv")]
    write_csv(tmp_path / "filled.csv", list(rows[0]), [list(row.values()) for row in rows])
    return tmp_path / "filled.csv"


def test_from_no_labels_to_a_verdict_on_the_rows_that_were_drawn_at_random(classifier, run, report, tmp_path):
    truth = {row["text"]: row["colour"] for row in things(150)}
    rows = [{"text": text, "email": "ada@example.org"} for text in truth]
    run(classifier(rows, {"classify.labels": sorted(set(truth.values()))}))
    first, sheet = report(), read_csv(tmp_path / "out/review.csv")
    assert (first["verdict"]["grade"], first["verdict"]["cause"], first["after"]["answered"]) == (
        "unknown",
        "label_rows",
        0,
    )
    assert "first 60 rows" in first["verdict"]["text"] and sum(first["model_labelled"].values()) > 100
    assert len(sheet) == 60 and list(sheet[0]) == ["text", "label", "suggested", "reason", "review_id"]
    assert all(row["suggested"] in truth.values() and not row["label"] for row in sheet)
    with zipfile.ZipFile(tmp_path / "out/results.zip") as results:
        assert {"review.csv", "review.xlsx"} <= {*results.namelist()}
        assert all(b"model-labelled" in results.read(name) for name in ("README.md", "model_labels.csv"))

    run(open_with_files([tmp_path / "first.ipynb", fill_in(tmp_path, "label", truth)], [])[0], "second.ipynb")
    measured = {row["prompt"]: row["expected"] for row in read_csv(tmp_path / "out/predictions.csv")}
    assert measured == {row["text"]: truth[row["text"]] for row in sheet if "random" in row["reason"]}
    assert len(measured) == 20 and report()["verdict"]["grade"] != "unknown"
    asked_again = {row["text"] for row in read_csv(tmp_path / "out/review.csv") if not row["label"]}
    assert len(asked_again) == 60 and asked_again.isdisjoint(row["text"] for row in sheet)


def test_wrong_labels_come_first_and_the_corrected_run_is_compared(classifier, run, report, tmp_path):
    truth = {row["text"]: row["colour"] for row in things(240)}
    wrong = {text: "red" if truth[text] != "red" else "blue" for text in list(truth)[::12]}
    run(classifier([{"text": text, "colour": colour} for text, colour in (truth | wrong).items()]))
    sheet, earlier = read_csv(tmp_path / "out/review.csv"), read_csv(tmp_path / "out/predictions.csv")
    assert len({row["text"] for row in sheet[:25]} & wrong.keys()) >= 17 and "random" in sheet[-1]["reason"]

    # As if the earlier run had missed three rows that this one gets right.
    lines = [
        [row["prompt"], row["expected"], "other" if at < 3 else row["answer"]]
        for at, row in enumerate(earlier)
    ]
    write_csv(tmp_path / "predictions.csv", ["prompt", "expected", "answer"], lines)
    files = [tmp_path / "first.ipynb", fill_in(tmp_path, "colour", truth), tmp_path / "predictions.csv"]
    run(open_with_files(files, [])[0], "second.ipynb")
    now = {row["prompt"]: row for row in read_csv(tmp_path / "out/predictions.csv")}
    assert now.keys() == {row["prompt"] for row in earlier}
    compared, changes = report()["comparison"], read_csv(tmp_path / "out/changes.csv")
    assert compared["earlier"] == sum(now[text]["expected"] == answer for text, _, answer in lines) / len(
        lines
    )
    assert compared["now"] == report()["after"]["accuracy"] and "earlier run" in report()["verdict"]["text"]
    assert {row["prompt"] for row in changes if row["change"] == "better"} >= {line[0] for line in lines[:3]}
    assert len(changes) == compared["better"] + compared["worse"]


def test_drafts_resume_are_freed_and_give_way_to_better_names(classifier, run, kernel, tiny, tmp_path):
    rows = [{"text": row["text"], "label": row["colour"]} for row in things(100)]
    changes = {"classify.draft_labels": True, "classify.drafter": tiny("qwen3")}
    changes["classify.labels"] = sorted({row["label"] for row in rows})
    recipe = classifier([row | {"label": ""} for row in rows], changes | {"data.read_in_notebook": True})
    run(recipe, until="labels")
    drafted = kernel.value("train_rows")
    assert sum(row["labelled_by"] == tiny("qwen3") for row in drafted) == 100
    models = "[each for each in __import__('gc').get_objects() if type(each).__name__ == 'Qwen3ForCausalLM']"
    assert kernel.value(f"len({models})") == 0
    kernel.edit("labels", "kit.free_model(globals())  # There", "raise SystemError  # There")
    kernel.run("labels")
    assert kernel.value("train_rows") == drafted

    shown = run(classifier(rows[:60] + [row | {"label": ""} for row in rows[60:]], changes), until="labels")
    assert "drafts are not used" in shown  # The tiny model drafts at random.
    assert tiny("qwen3") not in kernel.value("[row.get('labelled_by') for row in train_rows]")


def test_a_private_file_of_json_answers_is_reviewed_corrected_and_compared(short_run, run, report, tmp_path):
    truth = {row["text"]: json.dumps({"colour": row["colour"]}) for row in things(30)}
    rows = [
        {"prompt": text, "response": answer, "email": "ada@example.org"} for text, answer in truth.items()
    ]
    rows[0]["response"] = '{"colour": "none at all"}'
    source = write_rows(tmp_path / "private.jsonl", rows)
    run(short_run({"data.source": source, "data.read_in_notebook": True}))
    sheet = read_csv(tmp_path / "out/review.csv")
    assert list(sheet[0]) == ["prompt", "response", "email", "suggested", "reason", "review_id"]
    assert rows[0]["prompt"] in {row["prompt"] for row in sheet if row["suggested"] != row["response"]}

    earlier = (tmp_path / "out/results.zip").rename(tmp_path / "results.zip")
    files = [tmp_path / "first.ipynb", fill_in(tmp_path, "response", truth, "prompt"), earlier]
    assert "1 row corrected" in run(open_with_files(files, [])[0], "second.ipynb", until="evaluate")
    assert (report()["comparison"]["rows"], report()["comparison"]["metric"]) == (3, "field_accuracy")
    assert "example.org" not in (tmp_path / "second.ipynb").read_text()
