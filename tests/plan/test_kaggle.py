"""Kaggle's limits on a notebook's size and on its output folder are met in the form."""

import gzip
import json
import random
from functools import cache

import pytest

from notebook_builder import build, check
from tests.support.samples import pairs, recipe_of, sums, write_rows

pytestmark = pytest.mark.usefixtures("offline")

MEGABYTE = 1_000_000
BOTH = {"output.merge": True, "output.ollama": True}
MAX_CODE = BOTH | {
    "method": "grpo",
    "rewards.use": ["length", "custom", "model"],
    "rewards.model_id": "judge.zip",
    "model.adapter": "adapter.zip",
    "output.storage": "hub",
    "output.push_to_hub": True,
    "output.report_to": ["wandb", "tensorboard"],
    "data.eval_source": "/kaggle/input/rows.xlsx",
    "data.source": "/kaggle/input/more.xlsx",
    "data.read_in_notebook": True,
}
LONG_REWARD = "def reward(completions, **columns):" + "\n" * 15_000 + "    return [0.0] * len(completions)"


@pytest.fixture
def recipe(tmp_path):
    def make(changes=(), rows=None):
        source = write_rows(tmp_path / "rows.jsonl", rows or pairs(40))
        usual = {"model.id": "Qwen/Qwen3-0.6B", "hardware.gpu": "2xT4", "data.source": source}
        return recipe_of(usual, dict(changes))

    return make


@cache
def noise(kilobytes):
    """Rows that compress to a little over this size."""
    generator = random.Random(0)
    return [{"prompt": generator.randbytes(100).hex(), "response": "yes"} for _ in range(10 * kilobytes)]


@pytest.mark.parametrize(
    ("kilobytes", "changes", "inside"),
    [
        (280, {}, True),
        (650, {}, False),
        (320, {"data.system_prompt": 'Say "é\\".\n' * 9000}, False),
        (320, {"method": "grpo", "rewards.use": ["custom"], "rewards.code": LONG_REWARD}, False),
    ],
    ids=["small", "large", "system prompt", "reward code"],
)
def test_a_notebook_for_kaggle_stays_under_a_megabyte(recipe, kilobytes, changes, inside):
    if "data.system_prompt" in changes:
        changes = changes | {"training.max_length": 512}
    built = build(recipe(changes, noise(kilobytes)))
    assert len(built.content) < MEGABYTE
    assert bool(built.files) != inside
    assert built.plan.to_dict()["data"]["second_file"] == next(iter(built.files), None)
    for content in built.files.values():
        assert len(json.loads(gzip.decompress(content))["train"]) == 10 * kilobytes


def test_a_notebook_for_colab_still_carries_those_rows(recipe):
    assert not build(recipe({"hardware.gpu": "T4"}, noise(650))).files


@pytest.mark.parametrize(
    "changes", [{}, {"method": "sft", "data.system_prompt": "Add.", "output.ollama": True}]
)
def test_the_longest_notebook_is_within_what_is_allowed_for_code(changes, recipe):
    from notebook_builder.plan.kaggle_size import OWN_BYTES

    assert len(build(recipe(MAX_CODE | changes, sums(40))).content) < 0.9 * OWN_BYTES


def test_a_text_that_alone_is_too_long_is_refused(recipe):
    errors = check(recipe({"data.system_prompt": "word " * 110_000})).errors
    [error] = [error for error in errors if error.code == "too_large_for_kaggle"]
    assert error.key == "data.system_prompt"


@pytest.mark.parametrize(
    ("changes", "fixes"),
    [
        ({"model.id": "Qwen/Qwen3-8B", **BOTH}, ["Ollama folder", "merged model", "adapter"]),
        ({"model.id": "Qwen/Qwen3-14B", **BOTH}, ["Ollama folder", "adapter"]),
        ({"model.id": "Qwen/Qwen3-14B", "output.merge": True}, ["adapter"]),
        ({"model.id": "Qwen/Qwen3-8B", "lora.r": 256}, ["push the adapter"]),
    ],
)
def test_what_overfills_the_output_folder_is_refused_with_fixes_that_fit(recipe, changes, fixes):
    def disk_errors(asked):
        return [error for error in check(asked).errors if error.key.startswith("output.")]

    [error] = disk_errors(recipe(changes))
    assert len(error.fixes) == len(fixes)
    for fix, ending in zip(error.fixes, fixes, strict=True):
        assert fix.label.endswith(ending)
        assert not disk_errors(recipe(changes).override(fix.changes))
    assert not disk_errors(recipe(changes | {"hardware.gpu": "A100-80GB"}))
    assert not disk_errors(recipe(changes | {"output.output_dir": "/tmp/run"}))


@pytest.mark.parametrize(("model", "gigabytes"), [("Qwen/Qwen3-8B", 9.0), ("Qwen/Qwen3-4B", 12.4)])
def test_for_ollama_alone_the_merged_model_is_kept_only_if_there_is_room(recipe, model, gigabytes):
    plan = check(recipe({"model.id": model, "output.ollama": True}))
    assert not plan.errors
    assert plan.export_gigabytes == pytest.approx(gigabytes, abs=0.1)
