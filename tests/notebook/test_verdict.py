"""The results of supervised runs: the metrics of each kind, the baselines and the verdict."""

import csv
import json
import random
import shutil

import pytest
from sklearn.metrics import accuracy_score, f1_score

from tests.support.samples import chat, sorted_things, write_rows

pytestmark = pytest.mark.model

LEARNS = {"training.max_steps": 60, "optimizer.learning_rate": 3e-3, "quantization.mode": "none"}


@pytest.fixture(scope="module")
def decisive(tiny, tmp_path_factory):
    """A tiny model whose logits reach far enough for it to become sure of an answer."""
    from safetensors.torch import load_file, save_file

    folder = shutil.copytree(tiny("qwen3"), tmp_path_factory.mktemp("decisive") / "model")
    weights = load_file(folder / "model.safetensors")
    weights["model.norm.weight"] = 8 * weights["model.norm.weight"]
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return str(folder)


@pytest.fixture
def run(notebook, kernel, report, decisive):
    def run(rows, changes=()):
        shown = kernel.run_all(notebook({**LEARNS, "model.id": decisive, **dict(changes)}, rows=rows))
        assert report()["verdict"]["text"] in shown
        return report()

    return run


@pytest.fixture
def predictions(tmp_path):
    def read():
        with (tmp_path / "out/predictions.csv").open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    return read


@pytest.fixture
def held_out(tmp_path):
    return lambda rows: {"data.eval_source": write_rows(tmp_path / "test.jsonl", rows)}


def test_a_run_that_learns_its_labels_is_not_called_poor(run, held_out, kernel):
    report = run(sorted_things(120), {**held_out(sorted_things(40, seed=1)), "training.max_steps": 150})
    assert report["answer_kind"] == "labels"
    assert report["after"]["accuracy"] >= 0.95
    assert report["baselines"]["tfidf"]["accuracy"] == 1
    assert report["baselines"]["commonest"]["accuracy"] == 0.25
    assert report["verdict"]["grade"] == "fair"
    assert "TF-IDF" in report["verdict"]["text"]
    low, high = report["intervals"]["accuracy"]
    assert low < 0.95 < high
    assert kernel.value("answer(['a ripe pear', 'the old oak'])") == ["fruit", "tree"]


def test_an_undertrained_run_is_poor_and_its_metrics_are_scikit_learns(run, held_out, predictions):
    rows = sorted_things(40, seed=1)
    report = run(
        sorted_things(120), {**held_out(rows), "training.max_steps": 6, "optimizer.learning_rate": 1e-3}
    )
    assert (report["verdict"]["grade"], report["verdict"]["cause"]) == ("poor", "undertrained")
    lines = predictions()
    assert [(line["prompt"], line["expected"]) for line in lines] == [tuple(row.values()) for row in rows]
    expected, answers = ([line[name] for line in lines] for name in ("expected", "answer"))
    assert report["after"]["accuracy"] == pytest.approx(accuracy_score(expected, answers))
    assert report["after"]["macro_f1"] == pytest.approx(f1_score(expected, answers, average="macro"))
    assert set(answers) <= set(expected)
    assert report["after"]["exact_match"] == 0  # Left to itself, it writes no label.
    assert all(0.25 <= float(line["confidence"]) <= 1 for line in lines)


def test_shuffled_labels_are_unclear_and_named_as_a_possible_cause(run, held_out):
    rows = sorted_things(160)
    labels = random.Random(0).sample([row["response"] for row in rows], len(rows))
    rows = [row | {"response": label} for row, label in zip(rows, labels, strict=True)]
    report = run(rows[:120], held_out(rows[120:]))
    assert (report["verdict"]["grade"], report["verdict"]["cause"]) == ("unclear", "no_clear_gain")


def test_an_overfitted_run_is_told_to_train_less(run, held_out):
    chance = random.Random(0)
    rows = [chat(f"Say {n}", "".join(chance.choices("abcdefghijklmnopqrstuvwxyz ", k=12))) for n in range(28)]
    changes = {**held_out(rows[4:]), "training.max_steps": 60, "data.answer_kind": "long_text"}
    report = run(rows[:4], changes)
    assert report["verdict"]["cause"] == "overfitted"
    assert report["baselines"]["prompted"]["loss"] == pytest.approx(report["before"]["loss"], rel=0.1)
    assert report["baselines"]["prompted"]["loss"] != report["before"]["loss"]


def call(city):
    function = {"name": "weather", "arguments": {"city": city}}
    answer = {"role": "assistant", "content": "", "tool_calls": [{"type": "function", "function": function}]}
    tool = {"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}
    return {"messages": [{"role": "user", "content": f"Rain in {city}?"}, answer], "tools": [tool]}


@pytest.mark.parametrize(
    ("kind", "rows", "metric", "commonest"),
    [
        ("numbers", [chat(f"Twice {n}", str(2 * n)) for n in range(30)], "accuracy", 0),
        ("tool_calls", [call(f"Town {n}") for n in range(30)], "tool_accuracy", 1),
    ],
)
def test_each_kind_is_graded_in_its_own_way(run, predictions, kind, rows, metric, commonest):
    report = run(rows, {"training.max_steps": 2})
    assert report["answer_kind"] == kind
    assert report["baselines"]["commonest"][metric] == commonest
    assert report["after"][metric] == report["baselines"]["prompted"][metric] == 0
    assert report["verdict"]["grade"] == "unknown"
    assert len(predictions()) == 3


def test_json_is_constrained_and_the_report_shows_it_unconstrained_too(run, predictions, kernel):
    rows = [chat(f"Order {n}", json.dumps({"n": str(n), "paid": True})) for n in range(40)]
    report = run(rows, {"training.max_steps": 2})
    assert report["answer_kind"] == "json"
    assert report["baselines"]["commonest"]["field_accuracy"] == 0.5
    assert (report["after"]["valid_json"], report["after"]["unconstrained_valid_json"]) == (1, 0)
    assert all(0 <= float(line["confidence"]) < 1 for line in predictions())
    text, _, confidence = kernel.value("answer('Order 77', details=True)")
    assert json.loads(text)["n"] in ("Order", "77", "Order 77") and 0 < confidence < 1


def test_rows_that_only_the_notebook_sees_get_the_defaults_of_their_kind(run, kernel):
    automatic = {"optimizer.learning_rate": "auto", "training.max_steps": -1}
    report = run(sorted_things(24), {"data.read_in_notebook": True, **automatic})
    assert report["answer_kind"] == "labels"
    assert kernel.value("config.num_train_epochs") == 5
    assert kernel.value("config.learning_rate") > 1e-3
    assert kernel.value("answer('a pear')") in {row["response"] for row in sorted_things(4)}


def test_the_report_says_when_the_held_out_rows_chose_the_step(run):
    assert run(sorted_things(40), {"training.keep_best": True, "training.max_steps": 4})[
        "held_out_rows_chose_the_step"
    ]


def test_trying_rates_goes_on_with_the_best_as_if_it_had_been_set(run, kernel, adapter, tmp_path):
    short = {"training.max_steps": 8, "optimizer.learning_rate": 1e-3}
    report = run(sorted_things(40), {**short, "optimizer.try_learning_rates": True})
    losses = json.loads((tmp_path / "out/rates.json").read_text())
    assert list(losses) == ["0.0003", "0.001", "0.003"]
    assert losses["0.003"] < losses["0.001"] < losses["0.0003"]
    assert report["steps"] == 8
    assert '"learning_rate": 0.003' in (tmp_path / "out/README.md").read_text()
    tried = adapter()
    assert "finished already" in kernel.run("train")
    run(sorted_things(40), {**short, "optimizer.learning_rate": 3e-3})
    assert all(weight.allclose(tried[name], atol=1e-6) for name, weight in adapter().items())
