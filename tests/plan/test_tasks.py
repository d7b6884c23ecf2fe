"""Finding the task, adding one, and what the Plan hands to the templates."""

import json
from importlib import import_module

import pytest

from notebook_builder import Recipe, api, check, tasks
from notebook_builder.recipe import OPTIONS
from tests.support.samples import recipe_of

pytestmark = pytest.mark.usefixtures("offline")

T5 = "google/flan-t5-small"
NEW_TASK = """
from dataclasses import replace

from notebook_builder.recipe import Problem
from notebook_builder.tasks import sft

TASK = replace(
    sft.TASK,
    name="twice",
    claims=lambda model: model.model_type == "gemma2",
    model_kind="a Gemma 2",
    cost=replace(sft.TASK.cost, sequences_per_row=2),
    checks=(lambda plan: [Problem("notice", "model.id", "Each row is read twice.")],),
)
"""


@pytest.mark.parametrize("method", OPTIONS["method"].words)
def test_each_method_has_one_general_task(method):
    (general,) = (task for task in tasks.TASKS if task.method == method and not task.claims)
    assert check(Recipe(method=method, model={"id": "Qwen/Qwen3-1.7B"})).task is general


def test_a_task_is_named_as_its_file():
    for task in tasks.TASKS:
        assert import_module(f"notebook_builder.tasks.{task.name}").TASK is task


def test_a_task_claims_its_kind_of_model_and_other_methods_are_refused():
    assert check(recipe_of({"model.id": T5})).task.trainer == "Seq2SeqTrainer"
    (error,) = check(recipe_of({"model.id": T5, "method": "dpo"})).errors
    assert (error.key, error.message.endswith("Only sft can.")) == ("method", True)


def test_a_new_file_is_all_that_planning_needs_of_a_new_task(tmp_path, monkeypatch):
    recipe = recipe_of({"model.id": "google/gemma-2-2b-it", "training.max_length": 256})
    before = check(recipe)
    (tmp_path / "twice.py").write_text(NEW_TASK)
    monkeypatch.setattr(tasks, "__path__", [*tasks.__path__, str(tmp_path)])
    monkeypatch.setattr(api, "TASKS", tasks._list_tasks())

    plan = check(recipe)
    assert plan.task.name == "twice"
    assert "Each row is read twice." in [problem.message for problem in plan.problems]
    assert plan.tokens == pytest.approx(2 * before.tokens, rel=0.01)
    assert "is a Gemma 2" in check(recipe.override({"method": "dpo"})).errors[0].message
    assert check(Recipe()).task.name == "sft"


def test_settings_hold_every_choice_and_the_recipe_stays_as_asked():
    recipe = recipe_of({"quantization.mode": "auto", "optimizer.optim": "auto", "lora.r": 8})
    plan = check(recipe)
    assert {"quantization.mode", "optimizer.optim", "training.max_length"} <= plan.choices.keys()
    for key in OPTIONS:
        assert plan.settings.get(key) == (plan.choices[key].value if key in plan.choices else recipe.get(key))
    assert plan.recipe.quantization.mode == "auto"


def test_settings_hold_the_lora_of_the_adapter_that_is_trained_further(tmp_path):
    (tmp_path / "adapter_config.json").write_text(json.dumps({"peft_type": "LORA", "r": 4}))
    (tmp_path / "adapter_model.safetensors").touch()
    plan = check(recipe_of({"model.adapter": str(tmp_path)}))
    assert (plan.recipe.lora.r, plan.settings.lora.r) == (16, 4)
