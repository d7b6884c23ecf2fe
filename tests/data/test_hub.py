import datetime
import json
import time

import pyarrow as pa
import pytest

from lora_kit import load_rows
from notebook_builder.catalog.datasets import catalog_datasets
from notebook_builder.data import viewer
from notebook_builder.data.hub import _sources
from notebook_builder.data.source import load_source
from notebook_builder.recipe import DataOptions
from tests.data.rows import chat, codes, pairs, said
from tests.support.hub import StandInHub

ROWS = [{"question": f"q{n}", "answer": f"a{n}"} for n in range(150)]


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with StandInHub() as hub:
        for name, value in hub.environment(tmp_path).items():
            monkeypatch.setenv(name, value)
        yield hub
        assert hub.outside_requests == []


def load(source="org/set", evaluation=False, **options):
    return load_source(DataOptions(source=source, **options), evaluation=evaluation)


def changes(source):
    return [dict(fix.changes) for problem in source.problems for fix in problem.fixes]


def test_size_and_first_rows_are_fetched_once_and_without_the_hosts_token(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_of_the_host")
    hub.add_dataset("org/set", {"test": ROWS[:5], "train": ROWS})
    source = load()
    assert (source.config, source.split, source.splits, source.total) == (
        "default",
        "train",
        ("test", "train"),
        150,
    )
    assert (pairs(source)[0], source.numbers[0]) == (("q0", "a0"), 1)
    assert "first 100 rows" in said(source, "notice")
    assert load(seed=1) is source
    assert pairs(load(prompt_column="answer", response_column="question"))[0] == ("a0", "q0")
    assert [request.token for request in hub.requests] == [None] * 3


def test_configs_are_offered(hub):
    hub.add_dataset("org/set", {"train": ROWS[:1]}, config="en")
    hub.add_dataset("org/set", {"train": ROWS[1:3]}, config="fr")
    for source in (load(), load(config="de")):
        assert "data.config" in said(source, "error") and source.configs == ("en", "fr")
        assert changes(source) == [{"data.config": "en"}, {"data.config": "fr"}]
    assert load(config="fr").total == 2
    fix = changes(load("org/other", True, eval_source="org/set"))[1]
    assert load("org/other", True, eval_source=fix["data.eval_source"]).total == 2


def test_splits_are_chosen_aloud_or_offered(hub):
    hub.add_dataset("org/set", {"train_sft": ROWS[:3], "test_sft": ROWS[:2]})
    assert load().split == "train_sft" and "split_chosen" in codes(load(), "notice")
    assert load(evaluation=True, eval_source="org/set").split == "test_sft"
    wrong = load(split="train")
    assert "no_such_split" in codes(wrong, "error")
    assert changes(wrong) == [{"data.split": "train_sft"}, {"data.split": "test_sft"}]


def test_the_training_split_is_not_taken_for_evaluation(hub):
    hub.add_dataset("org/set", {"train": ROWS})
    assert "no_eval_split" in codes(load(evaluation=True, eval_source="org/set"), "error")
    assert load("org/other", True, eval_source="org/set").split == "train"


def test_a_script_is_explained(hub):
    hub.add_script_dataset("org/set")
    assert "dataset_script" in codes(load(), "error")


def test_cells_that_the_viewer_cuts_are_fetched_whole(hub):
    hub.add_dataset("org/set", {"train": [{"question": "q", "answer": "x" * 50_000}] * 12})
    assert pairs(load()) == [("q", "x" * 50_000)] * 12


def test_times_are_shown_as_the_notebook_will_print_them(hub):
    features = {"info": {"features": {"answer": {"dtype": "timestamp[s]", "_type": "Value"}}}}
    columns = {"question": ["T"], "answer": ["2024-01-02T03:04:00"]}
    hub.add_dataset("org/set", {"train": pa.table(columns, metadata={"huggingface": json.dumps(features)})})
    assert pairs(load()) == [("T", "2024-01-02 03:04:00")]


@pytest.mark.parametrize("access", [{"gated": True}, {"private": True}])
def test_a_closed_data_set_is_left_to_the_notebook(hub, access):
    hub.add_dataset("org/set", {"train": ROWS}, **access)
    source = load()
    assert (source.mapping, source.split, source.total, said(source, "error")) == (None, None, None, "")
    assert "dataset_not_shown" in codes(source, "warning")


def test_a_failure_is_remembered_only_briefly(hub):
    hub.add_dataset("org/set", {"train": ROWS})
    hub.fail(500, times=1)
    assert "viewer_unreachable" in codes(load(), "notice") and load() is load()
    later = time.monotonic() + viewer.RETRY_SECONDS + 1
    viewer._answers.expire(later)
    _sources.expire(later)
    assert load().total == 150


def test_what_was_learned_is_kept_when_only_the_rows_fail(hub):
    hub.add_dataset("org/set", {"train": ROWS})
    hub.fail(500, "first-rows")
    source = load()
    assert (source.split, source.total, source.mapping) == ("train", 150, None)
    assert "its rows and lengths were not checked" in said(source, "notice")


@pytest.mark.parametrize("entry", catalog_datasets(), ids=lambda entry: entry.id)
def test_the_catalog_stands_in_for_a_hub_out_of_reach(hub, entry):
    hub.stop()
    source = load(entry.id)
    assert source.mapping and source.split.startswith("train") and "viewer_unreachable" in codes(source)
    assert {problem.level for problem in source.problems} == {"notice"}
    assert source.shape == "messages" or entry.use in ("preference", "kto")


def test_the_default_data_set_keeps_its_context_offline(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    source = load_source(DataOptions())
    assert source.mapping == (
        "from_alpaca",
        {"instruction": "instruction", "context": "context", "response": "response"},
    )
    assert (source.total, source.max_tokens, source.licence) == (15011, 5987, "cc-by-sa-3.0")
    doubtful = load_source(DataOptions(response_column="category"))
    assert doubtful.mapping is None and said(doubtful, "warning") and not said(doubtful, "error")
    assert hub.requests == []


def test_the_public_viewer_serves_the_public_hub_only(hub, monkeypatch):
    monkeypatch.delenv("HF_DATASETS_SERVER_ENDPOINT")
    assert viewer.viewer_endpoint() is None
    monkeypatch.delenv("HF_ENDPOINT")
    assert viewer.viewer_endpoint() == viewer.PUBLIC_VIEWER


def calling(**arguments):
    call = {"type": "function", "function": {"name": "f", "arguments": arguments}}
    return {"messages": [*chat("user: a"), {"role": "assistant", "content": "", "tool_calls": [call]}]}


CLASSES = {
    "text": {"dtype": "string", "_type": "Value"},
    "label": {"names": ["no", "yes"], "_type": "ClassLabel"},
}
SHAPES = {
    "columns": ([{"question": "a", "answer": "007"}, {"question": "b", "answer": None}], {}, [("a", "007")]),
    "alpaca": ([{"instruction": "a", "context": "x", "response": "b"}], {}, [("a\n\nx", "b")]),
    "sharegpt": (
        [{"conversations": [{"from": "human", "value": "a"}, {"from": "gpt", "value": "b"}]}],
        {},
        [("a", "b")],
    ),
    "template": (
        [{"x": 1.5, "y": 7}],
        {"prompt_template": "Is {x}", "response_column": "y"},
        [("Is 1.5", "7")],
    ),
    "dates": (
        [{"question": "a", "answer": datetime.datetime(2024, 1, 2, 3, 4)}],
        {},
        [("a", "2024-01-02 03:04:00")],
    ),
    "classes": (
        pa.table(
            {"text": ["a", "b"], "label": [1, -1]},
            metadata={"huggingface": json.dumps({"info": {"features": CLASSES}})},
        ),
        {"response_column": "label"},
        [("a", "yes")],
    ),
    "tools": ([calling(x=1), calling(y="2")], {}, [("a", ""), ("a", "")]),
}


@pytest.mark.model
@pytest.mark.parametrize("shape", SHAPES)
def test_the_notebook_gets_the_rows_that_the_app_shows(hub, monkeypatch, tmp_path, shape):
    records, options, expected = SHAPES[shape]
    hub.connect(monkeypatch, tmp_path)
    hub.add_dataset(f"org/{shape}", {"train": records})
    source = load(f"org/{shape}", **options)
    loaded = load_rows(source.address, quiet=True, **source.column_arguments, **source.other_arguments)
    assert loaded.rows == source.rows and pairs(source) == expected
    assert loaded.left_out == source.left_out
    assert shape != "tools" or loaded.rows == records
