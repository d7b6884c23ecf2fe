"""A build never replaces what it was made from, and a run for this machine needs a folder to write in."""

import json
import os
import zipfile
from pathlib import Path

import pytest

from notebook_builder import Recipe, RecipeError, build, build_bundle, build_script, check
from notebook_builder.catalog.hub_models import reading_folders
from notebook_builder.cli import main
from notebook_builder.data import selection
from tests.support.samples import recipe_of

ROWS = "".join(json.dumps({"prompt": f"Question {n}", "response": f"Answer {n}"}) + "\n" for n in range(30))
ADAPTER = {"adapter_config.json": json.dumps({"peft_type": "LORA", "r": 4}), "adapter_model.safetensors": "x"}


def write_zip(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, offline):
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    Path("rows.jsonl").write_text(ROWS)
    write_zip("rows.zip", {"rows.jsonl": ROWS})
    write_zip("adapter.zip", ADAPTER)
    Path("inner").mkdir()


@pytest.mark.parametrize(
    ("key", "place", "output"),
    [
        ("data.source", "rows.zip", "rows.zip"),
        ("data.source", "~/rows.zip", "inner/../rows.zip"),
        ("data.source", "link.zip", "rows.zip"),
        ("data.source", "rows.zip", "link.zip"),
        ("data.source", "rows.zip", "hard.zip"),
        ("data.eval_source", "rows.zip", "rows.zip"),
        ("model.adapter", "adapter.zip", "./adapter.zip"),
    ],
)
def test_the_command_does_not_overwrite_an_input(key, place, output, capsys):
    Path("link.zip").symlink_to("rows.zip")
    os.link("rows.zip", "hard.zip")
    Path("other.jsonl").write_text('{"prompt": "Other?", "response": "Yes."}')
    before = contents()
    assert main(["build", "data.source=other.jsonl", f"{key}={place}", "-o", output]) == 1
    assert f"error: {key}: Writing" in capsys.readouterr().err
    assert contents() == before


@pytest.mark.parametrize("builder", [build, build_script, build_bundle])
def test_save_does_not_overwrite_the_data_even_from_another_folder(builder, monkeypatch):
    built = builder(recipe_of({"data.source": "rows.jsonl"}))
    monkeypatch.chdir("inner")
    with pytest.raises(RecipeError, match="would overwrite"):
        built.save("../rows.jsonl")
    assert Path("../rows.jsonl").read_text() == ROWS


def test_the_second_download_does_not_overwrite_the_data(monkeypatch):
    monkeypatch.setattr(selection, "EMBED_BYTES", 10)
    (name,) = build(recipe_of({"data.source": "rows.jsonl"})).files
    Path("rows.jsonl").rename(name)
    Path("rows.jsonl").symlink_to(name)
    before = contents()
    with pytest.raises(RecipeError, match=name):
        build(recipe_of({"data.source": "rows.jsonl"})).save("out.ipynb")
    assert contents() == before


def test_a_notebook_may_lie_in_an_adapter_folder_but_not_replace_its_files():
    for name, text in ADAPTER.items():
        Path("inner", name).write_text(text)
    built = build(recipe_of({"model.adapter": "inner"}))
    with pytest.raises(RecipeError, match=r"model\.adapter"):
        built.save("inner/adapter_config.json")
    assert built.save("inner/next.ipynb") == built.save("inner/next.ipynb") == [Path("inner/next.ipynb")]


def test_a_notebook_may_be_rebuilt_over_itself():
    assert main(["build", "data.source=rows.jsonl", "-o", "mine.ipynb"]) == 0
    assert main(["build", "mine.ipynb", "lora.r=8", "-o", "mine.ipynb"]) == 0
    assert Recipe.load("mine.ipynb").lora.r == 8


def refused_keys(output_dir, gpu="cpu"):
    return [
        error.key for error in check(recipe_of({"output.output_dir": output_dir, "hardware.gpu": gpu})).errors
    ]


@pytest.mark.parametrize("output_dir", ["rows.jsonl", "rows.jsonl/run", "~/rows.jsonl"])
def test_an_output_folder_that_is_a_file_is_refused_for_this_machine(output_dir):
    assert refused_keys(output_dir) == ["output.output_dir"]
    assert refused_keys(output_dir, gpu="T4") == []
    with reading_folders(False):  # A visitor learns nothing of the server's files.
        assert refused_keys(output_dir) == []


@pytest.mark.parametrize("output_dir", ["inner", "inner/new/run", "new"])
def test_an_output_folder_may_exist_or_not(output_dir):
    assert refused_keys(output_dir) == []
