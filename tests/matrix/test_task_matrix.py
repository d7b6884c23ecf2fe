"""The same for classifying, pictures, speech and documents: every two choices meet in a notebook that is run.

All of it runs with: python scripts/run.py matrix
"""

import json
import re
from functools import cache

import pytest

from notebook_builder import build, check
from tests.matrix.cases import name_of
from tests.matrix.pairwise import all_pairs, pairs_of
from tests.matrix.task_cases import (
    DIMENSIONS,
    EMBEDDERS,
    EXECUTED,
    PLAIN,
    REFUSED_PAIRS,
    RULES,
    SEEING,
    recipe_for,
    rules_against,
)
from tests.matrix.test_matrix import MOVED, WATCH
from tests.support.documents import SCRIPTED_WRITER
from tests.support.search import stock_search_models
from tests.support.tiny_encoders import make_tiny_encoder
from tests.support.tiny_media import make_tiny_image_encoder

pytestmark = [pytest.mark.model, pytest.mark.usefixtures("offline")]
KEEP_TUNED = "\nfrom lora_kit.tasks import lookup\nlookup.choose_way = lambda sides: 'tuned'"


@pytest.fixture(scope="module")
def model_of(tiny, tiny_media, hub, tmp_path_factory):
    stock_search_models(hub, tmp_path_factory.mktemp("search"))

    @cache
    def make(task):
        if task.endswith("bert"):
            return str(make_tiny_encoder(tmp_path_factory.mktemp("bert"), "bert"))
        if task == "dinov2":
            return str(make_tiny_image_encoder(tmp_path_factory.mktemp(task), task))
        return tiny_media(task) if task in (*SEEING, "whisper") else tiny("qwen3")

    return make


def load(kernel, notebook, folder):
    kernel.load(notebook.save(folder / "notebook.ipynb")[0])
    if "questions" in kernel.cells:
        kernel.cells["data"] += SCRIPTED_WRITER


@pytest.fixture(scope="module")
def earlier(kernels, model_of, tmp_path_factory):
    @cache
    def train(task):
        folder = tmp_path_factory.mktemp("earlier")
        with kernels.kernel(folder) as kernel:
            load(kernel, build(recipe_for(PLAIN | {"task": task}, model_of(task), folder)), folder)
            kernel.run_all(until="train")
        return str(folder / "out/adapter")

    return train


def test_every_pair_is_executed_or_refused_with_its_reason(model_of, tmp_path):
    executed, refused = (set().union(*map(pairs_of, cases)) for cases in (EXECUTED, REFUSED_PAIRS))
    assert executed | refused == set(map(frozenset, all_pairs(DIMENSIONS))) and not executed & refused
    for pair in REFUSED_PAIRS:
        case = PLAIN | pair
        errors = check(recipe_for(case, model_of(case["task"]), tmp_path, lambda _: "ada/earlier")).errors
        words = "|".join(RULES[name].words for name in rules_against(case))
        assert any(re.search(words, error.message) for error in errors), case


@pytest.mark.long
@pytest.mark.parametrize("case", EXECUTED, ids=name_of)
def test_it_runs_to_the_end_and_leaves_what_was_trained(case, kernels, hub, model_of, earlier, tmp_path):
    recipe = recipe_for(case, model_of(case["task"]), tmp_path, earlier)
    notebook = build(recipe.override({"output.hub_model_id": f"task-{EXECUTED.index(case)}"}))
    with kernels.kernel(tmp_path) as kernel:
        load(kernel, notebook, tmp_path)
        kernel.execute(WATCH)
        if case["task"] == "lookup":  # A random model gains nothing, and its training would be undone.
            kernel.cells["tokens"] += KEEP_TUNED
        score = {"lookup": "fact_recall", **dict.fromkeys(EMBEDDERS, "ndcg_at_10")}.get(case["task"], "loss")
        for name in kernel.cells:
            shown = kernel.run(name)
            if name == "train":
                assert sum(moved := kernel.value(MOVED)) > len(moved) / 3
            if name == "merge" and notebook.plan.value("quantization.mode") == "none":
                losses = re.search(rf"{score}: ([\d.]+) merged, ([\d.]+) with the adapter", shown).groups()
                assert float(losses[0]) == pytest.approx(float(losses[1]), rel=0.02, abs=0.01)
        report = json.loads((tmp_path / "out/report.json").read_text())
        # Of the adapter that “Use it” has loaded from its files.
        saved = kernel.value(
            f"{{each.name: each for each in METRICS}}[{score!r}].compute(task.measure(model))"
        )
    assert saved == pytest.approx(report["after"][score], rel=0.02, abs=0.01)
    assert (report["steps"], report["finished"]) == (3, True)
    if case["export"] == "hub":
        assert "adapter_model.safetensors" in hub.files(f"ada/{notebook.plan.recipe.output.hub_model_id}")
