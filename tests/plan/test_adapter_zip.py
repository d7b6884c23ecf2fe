"""The form reads a zipped adapter, however it was zipped, and says what is wrong with a bad one."""

import json
import zipfile
from pathlib import Path

import pytest

from notebook_builder import check
from notebook_builder.catalog.hub_models import reading_folders
from tests.support.samples import pairs, recipe_of, write_rows

MODEL = "Qwen/Qwen3-0.6B"
WEIGHTS = bytes(range(256))


def adapter_files(folder="", rank=4):
    config = {"peft_type": "LORA", "task_type": "CAUSAL_LM", "base_model_name_or_path": MODEL, "r": rank}
    config["target_modules"] = ["q_proj"]
    return {f"{folder}adapter_config.json": json.dumps(config), f"{folder}adapter_model.safetensors": WEIGHTS}


def zipped(files, name="adapter.zip"):
    Path(name).parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(name, "w") as archive:
        for path, content in files.items():
            archive.writestr(path, content)
    return name


@pytest.fixture
def plan_for(offline, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("huggingface_hub.constants.HF_HOME", str(tmp_path / "cache"))
    usual = {"model.id": MODEL, "data.source": write_rows(tmp_path / "rows.jsonl", pairs(40))}
    return lambda place: check(recipe_of(usual, {"model.adapter": place}))


@pytest.mark.parametrize(
    ("files", "name"),
    [
        (adapter_files(), "adapter.zip"),
        (adapter_files("adapter/") | {"__MACOSX/adapter/._adapter_config.json": "\0"}, "adapter (1).zip"),
        (adapter_files("run\\adapter\\"), "ADAPTER.ZIP"),
        (adapter_files("run/checkpoint-4/", 9) | adapter_files("run/adapter/"), "saved/run.zip"),
        (adapter_files("adapter/") | {"report.json": "{}", "merged/config.json": "{}"}, "results.zip"),
        (adapter_files("ref/", 9) | adapter_files(), "adapter.zip"),
        (adapter_files("../../"), "adapter.zip"),
    ],
)
def test_a_zipped_adapter_decides_the_size(plan_for, tmp_path, files, name):
    plan = plan_for(zipped(files, name))
    assert not plan.errors
    assert plan.lora.r == 4
    assert len(list(tmp_path.glob("cache/*/*/adapter_config.json"))) == 1


def test_a_replaced_zip_is_read_again(plan_for):
    assert [plan_for(zipped(adapter_files(rank=rank))).lora.r for rank in (4, 32)] == [4, 32]


@pytest.mark.parametrize("place", ["adapter.zip", "/content/adapter (1).zip", "uploads/adapter.zip"])
def test_a_zip_that_only_the_runtime_has_is_taken(plan_for, place):
    [problem] = [problem for problem in plan_for(place).problems if problem.key == "model.adapter"]
    assert problem.level == "notice"


def test_a_stranger_learns_nothing_of_a_zip_on_the_server(plan_for, tmp_path):
    with reading_folders(False):
        before = plan_for("adapter.zip").adapter
        assert plan_for(zipped(adapter_files())).adapter == before
    assert not list(tmp_path.glob("cache/*/*/adapter_config.json"))


@pytest.mark.parametrize(
    ("files", "damage", "words"),
    [
        (adapter_files(), lambda content: content[:-30], "cut short"),
        (adapter_files(), lambda content: content.replace(WEIGHTS, WEIGHTS[::-1]), "damaged"),
        (adapter_files(), lambda _: b"<html>", "no zip file"),
        ({"train.py": "pass"}, bytes, "not an adapter"),
        ({"adapter_config.json": "{}"}, bytes, "no weights"),
        (adapter_files() | {"adapter_config.json": "["}, bytes, "not an adapter's config"),
        (adapter_files("a/") | adapter_files("b/"), bytes, "several adapters"),
    ],
)
def test_a_bad_zip_is_named_plainly(plan_for, files, damage, words):
    file = Path(zipped(files))
    file.write_bytes(damage(file.read_bytes()))
    [error] = plan_for(file.name).errors
    assert error.key == "model.adapter"
    assert words in error.message and "adapter.zip" in error.message


def test_the_zip_of_the_same_output_folder_asks_for_another(plan_for):
    [error] = plan_for("my-finetune/adapter.zip").errors
    assert error.key == "output.output_dir"
