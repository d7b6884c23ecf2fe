"""Telling files from Hub ids and private paths, and not reading twice."""

import pytest

from notebook_builder.data.source import load_source
from notebook_builder.recipe import DataOptions
from tests.data.rows import codes, pairs


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


@pytest.mark.parametrize(
    ("place", "code"),
    [
        ("rows.csv", "no_such_file"),
        ("data/rows.jsonl", "no_such_file"),
        ("~nobody-of-this-name/rows", "no_such_file"),
        ("C:\\data\\rows", "no_such_file"),
        ("x" * 900, "unknown_source"),
        ("imdb", "unknown_source"),
        ("https://example.org/rows.csv", "web_address"),
    ],
    ids=range(7),
)
def test_a_place_without_data_is_an_error(place, code):
    assert codes(load_source(DataOptions(source=place)), "error") == [code]


@pytest.mark.parametrize(
    ("place", "config", "split"),
    [
        ("org/set", "", None),
        ("https://huggingface.co/datasets/org/set/", "", None),
        ("hf://datasets/org/set", "", None),
        ("huggingface.co/datasets/org/set/viewer/en/dev?row=3", "en", "dev"),
    ],
)
def test_a_hub_id_or_page(place, config, split):
    source = load_source(DataOptions(source=place))
    assert (source.kind, source.name, source.config, source.split) == ("hub", "org/set", config, split)


def test_a_private_file_is_not_opened(load):
    source = load("question,answer\na,b\n", read_in_notebook=True)
    assert (source.kind, source.columns, source.mapping, source.total) == ("private", (), None, None)
    assert "private_file" in codes(source, "notice")


def test_a_hub_id_cannot_be_a_private_file():
    assert "not_a_path" in codes(load_source(DataOptions(read_in_notebook=True)), "error")


def test_the_evaluation_file_is_read_with_the_same_options_under_its_own_key(tmp_path):
    path = tmp_path / "test.csv"
    path.write_text("x,y\na,b\nc,\n")
    options = DataOptions(eval_source=str(path), prompt_column="x", response_column="y")
    source = load_source(options, evaluation=True)
    assert pairs(source) == [("a", "b")]
    assert [problem.key for problem in source.problems] == ["data.eval_source"]


def test_a_file_is_parsed_again_only_when_it_changes(tmp_path):
    path, reports = tmp_path / "rows.csv", []
    path.write_text("question,answer,other\n" + "a,b,c\n" * 10_000)

    def load(**options):
        return load_source(DataOptions(source=str(path), **options), progress=reports.append)

    first = load()
    assert load(seed=1, system_prompt="Be brief.") is first
    assert pairs(load(response_column="other"))[0] == ("a", "c")
    assert reports == [5000, 10_000]
    path.write_text("question,answer\nd,e\n")
    assert pairs(load()) == [("d", "e")]
