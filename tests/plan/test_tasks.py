"""Finding the task, adding one, and what the Plan hands to the templates."""

import json
from importlib import import_module
from pkgutil import iter_modules

import pytest

from notebook_builder import Recipe, check, tasks
from notebook_builder.catalog.models import look_up_model
from notebook_builder.recipe import OPTIONS
from notebook_builder.recipe.inputs import ENCODER
from tests.support.samples import recipe_of

pytestmark = pytest.mark.usefixtures("offline")

T5, QWEN, GEMMA = "google/flan-t5-small", "Qwen/Qwen3-1.7B", "google/gemma-4-E2B-it"


@pytest.mark.parametrize("method", OPTIONS["method"].words)
def test_each_method_has_a_task_of_its_name(method):
    assert check(Recipe(method=method, model={"id": QWEN})).task.name == method


def test_each_file_declares_a_listed_task_of_its_name():
    files = [file.name for file in iter_modules(tasks.__path__) if not file.name.startswith("_")]
    listed = {task.name: task for task in tasks.TASKS}
    assert {name: import_module(f"notebook_builder.tasks.{name}").TASK for name in files} == listed


@pytest.mark.parametrize(
    ("method", "model", "shape", "name"),
    [
        ("sft", "openai/whisper-small", "passages", "speech"),
        ("sft", T5, "passages", "seq2seq"),
        ("classify", ENCODER, None, "classify_encoder"),
        ("sft", QWEN, "passages", "questions"),
        ("sft", GEMMA, "image", "images"),
        ("sft", GEMMA, "messages", "sft"),
        ("sft", QWEN, "image", "sft"),
        ("dpo", GEMMA, "image", "dpo"),
    ],
)
def test_the_model_decides_before_the_data(method, model, shape, name):
    assert tasks.find_task(method, look_up_model(model), shape).name == name


def test_a_model_that_one_task_trains_is_refused_by_other_methods():
    (error,) = check(recipe_of({"model.id": T5, "method": "dpo"})).errors
    assert (error.code, error.fixes[0].changes["method"]) == ("wrong_method", "sft")


def test_an_option_that_the_task_refuses_gets_no_other_advice():
    changes = {"hardware.gpu": "2xT4", "hardware.dispatch_batches": True}
    codes = [
        [error.code for error in check(recipe_of(changes, {"method": each})).errors]
        for each in ("sft", "dpo")
    ]
    assert codes == [["dispatch_packed"], ["unsupported_by_task"]]


def test_a_script_is_planned_without_drive():
    plan = check(recipe_of({"output.storage": "auto", "data.max_rows": "all"}))
    notebook, script = plan.delivery(script=False), plan.delivery(script=True)
    assert (notebook.output.storage, notebook.uses_drive, notebook.needs_drive) == ("drive", True, False)
    assert (script.output.storage, script.uses_drive) == ("runtime", False)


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
