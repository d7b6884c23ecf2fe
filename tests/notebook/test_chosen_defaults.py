"""What a notebook chooses or mends for rows that the app may never have seen."""

import pytest

from components.server import jobs
from components.server.places import Places
from tests.kit.test_copied_values import trips
from tests.plan.test_chosen_defaults import table, zip_of_documents, zip_of_pictures
from tests.support.kernel import CellError
from tests.support.samples import chat, labelled, sorted_things, write_rows

PRIVATE = {"data.read_in_notebook": True}
ANSWERS = "sorted({row['messages'][-1]['content'] for row in train_rows + eval_rows})"


def run_data(kernel, path):
    return kernel.run_all(path, until="data")


@pytest.mark.parametrize(("method", "source"), [("sft", "file"), ("sft", "hub"), ("classify", "private")])
def test_copies_leave_training_and_spellings_merge(notebook, kernel, hub, tmp_path, method, source):
    rows = sorted_things(140)
    rows[-1]["response"], measured = "TOOL", [rows[0] | {"response": "Fruit"}, *rows[1:4]]
    changes = {"method": method, "data.eval_source": write_rows(tmp_path / "measured.jsonl", measured)}
    if source == "hub":
        hub.add_dataset("ada/things", {"train": rows})
        changes["data.source"] = "ada/things"
    shown = run_data(kernel, notebook(changes | (PRIVATE if source == "private" else {}), rows=rows))
    assert "Left out 4 of 140 training rows" in shown
    trained = kernel.value("[row['messages'][0]['content'] for row in train_rows]")
    assert sorted(trained) == sorted(row["prompt"] for row in rows[4:])
    assert kernel.value(ANSWERS) == ["bird", "fruit", "tool", "tree"]


@pytest.mark.parametrize("changes", [{}, PRIVATE])
def test_thinking_is_on_for_answers_that_reason(notebook, kernel, changes):
    rows = [chat(f"{n} + 1?", f"<think>\nOne more than {n}.\n</think>\n\n{n + 1}") for n in range(30)]
    kernel.run_all(notebook(changes, rows=rows), until="tokens")
    assert kernel.value("TEMPLATE_KWARGS") == {"enable_thinking": True}


def test_a_private_files_answers_are_found(notebook, kernel, tmp_path):
    source = table(tmp_path / "slots.csv", ["text", "slots"])
    run_data(kernel, notebook(PRIVATE | {"data.needs_answers": True, "data.source": source}))
    assert kernel.value("answer_kind") == "json"


def test_private_json_of_copied_values_gets_the_rate_of_rows_that_the_app_saw(notebook, kernel):
    changes, rates = {"data.answer_kind": "json", "optimizer.learning_rate": "auto"}, []
    for place in ({}, PRIVATE):
        shown = kernel.run_all(notebook(changes | place, rows=trips(63)), until="tokens")
        rates.append(kernel.value("task.choose(TRAINING).values['learning_rate']"))
    assert "for copied values" in shown and rates[1] == rates[0]


@pytest.mark.parametrize(
    ("layout", "changes", "counts"),
    [
        ("folders", {}, [19, 4]),
        ("folders", PRIVATE, [19, 4]),
        ("one table", PRIVATE, [19, 4]),
        ("unlabelled", PRIVATE, [18, 2]),
    ],
)
def test_a_zips_test_folder_is_measured_on(notebook, kernel, tiny_media, tmp_path, layout, changes, counts):
    source = zip_of_pictures(tmp_path / "pictures.zip", layout)
    run_data(kernel, notebook({"model.id": tiny_media("qwen3_vl"), "data.source": source} | changes))
    assert kernel.value("[len(train_rows), len(eval_rows)]") == counts


def test_the_test_folder_of_private_documents_is_measured_on(notebook, kernel, tmp_path):
    changes = {"data.source": zip_of_documents(tmp_path / "manuals.zip"), "documents.passage_length": 200}
    run_data(kernel, notebook(changes | PRIVATE))
    assert kernel.value("[len(train_rows), len(eval_rows)]") == [7, 3]


def test_kto_weighs_the_rarer_answers_up(notebook, kernel):
    rows = [row for at, row in enumerate(labelled(18)) if not row["label"] or at < 6]
    kernel.run_all(notebook({"method": "kto", "training.max_steps": 1}, rows=rows), until="train")
    assert kernel.value("[trainer.args.desirable_weight, trainer.args.undesirable_weight]") == [3, 1]


def test_a_published_notebook_asks_for_its_rows_and_trains_the_same(short_run, kernel, adapter, tmp_path):
    located = short_run({"training.max_steps": 2})
    recipe = located.override({"data.source": "rows.jsonl"})
    (uploads := tmp_path / "uploads").mkdir()
    upload = (tmp_path / "rows.jsonl").rename(uploads / "rows.jsonl")
    order = jobs.Order(recipe, Places({"data.source": upload}, any_path=True).locate(recipe), True, True)
    (tmp_path / "own.ipynb").write_bytes(jobs.build(order)[1])
    kernel.run_all(tmp_path / "own.ipynb", until="train")
    (tmp_path / "out").rename(tmp_path / "own")

    (tmp_path / "public.ipynb").write_bytes(jobs.build_to_publish(order)[0])
    with pytest.raises(CellError, match="in the working folder"):
        run_data(kernel, tmp_path / "public.ipynb")
    name, content = jobs.build(order, "data")
    (tmp_path / name).write_bytes(content)
    kernel.run_all(until="train")
    own, public = adapter("own"), adapter()
    assert own.keys() == public.keys() and all(own[name].equal(public[name]) for name in own)
