"""The first release's planning functions, called as they were, give what `check` gives."""

from dataclasses import replace

import pytest
from notebook_builder.plan.choose import Decision, decide, read_workload
from notebook_builder.plan.parameters import trainable_parameters

from notebook_builder import Plan, Recipe, check
from notebook_builder.data.records import Needs
from notebook_builder.data.report import report_data
from notebook_builder.data.source import load_source
from notebook_builder.plan.duration import estimate_minutes
from notebook_builder.plan.memory import RunShape, estimate_memory
from notebook_builder.plan.planner import gather_facts, make_plan
from tests.support.samples import write_rows

pytestmark = pytest.mark.usefixtures("offline")

RECIPES = [{"method": method} for method in ("sft", "dpo", "kto", "grpo", "rloo", "reward")] + [
    {"model.id": "google/flan-t5-small"}
]


@pytest.mark.parametrize("changes", RECIPES, ids=str)
def test_each_released_step_agrees_with_check(changes):
    recipe = Recipe().override(changes)
    plan, (model, data, companions) = check(recipe), gather_facts(recipe)
    assert make_plan(recipe, model, data, companions).to_dict() == plan.to_dict()

    workload = read_workload(data, recipe)
    decision = decide(recipe, model, plan.gpu, workload)
    run = decision.run
    assert isinstance(run, RunShape)
    assert run.method == data.method == recipe.method
    assert estimate_memory(model, plan.gpu, replace(run)) == plan.memory
    assert estimate_minutes(model, plan.gpu, run, 1e5) == estimate_minutes(
        model, plan.gpu, plan.decision.run, 1e5
    )
    assert trainable_parameters(model, recipe.lora, recipe.method) == plan.trainable_parameters

    by_hand = Decision(decision.choices, decision.room, run, decision.memory)
    assert Plan(recipe, model, plan.gpu, data, workload, by_hand).tokens == plan.tokens


def test_a_method_still_decides_how_rows_are_read(tmp_path):
    pairs = [{"prompt": f"Q{n}", "chosen": "Yes", "rejected": "No"} for n in range(3)]
    recipe = Recipe(method="kto", data={"source": write_rows(tmp_path / "pairs.jsonl", pairs)})
    assert load_source(recipe.data, Needs("kto")).shape == "preference"
    assert load_source(recipe.data, Needs(method="grpo")).shape == "prompts"
    assert (Needs.of(recipe), Needs.of(recipe).split_word) == (("kto", False, False), "prefs")
    assert report_data(recipe, None).preview_headings(0) == ["Good", "Bad"]
