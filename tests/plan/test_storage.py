"""Where a run is kept, and how a large export leaves Colab."""

import re

import pytest

from notebook_builder import Recipe, build, check
from notebook_builder.recipe import parse_recipe
from notebook_builder.recipe.opening import state_of
from notebook_builder.render.script import render_script
from tests.support.cells import code_of, faults_in

pytestmark = pytest.mark.usefixtures("offline")

LONG = {"goal": "chat", "data.max_rows": "all"}


def recipe_of(document):
    return parse_recipe(document)[0]


@pytest.mark.parametrize(
    ("changes", "storage"),
    [
        ({"goal": "chat"}, "runtime"),
        (LONG, "drive"),
        ({"goal": "maths"}, "drive"),
        (LONG | {"goal": "none"}, "drive"),
        (LONG | {"output.storage": "runtime"}, "runtime"),
        (LONG | {"output.output_dir": "/content/mine"}, "runtime"),
        (LONG | {"hardware.gpu": "2xT4"}, "runtime"),
        (LONG | {"hardware.gpu": "cpu"}, "runtime"),
        ({"data.max_rows": "all"}, "runtime"),
    ],
    ids=str,
)
def test_a_goal_keeps_a_long_run_on_drive(changes, storage):
    plan = check(recipe_of(changes))
    assert plan.value("output.storage") == storage
    assert not plan.errors
    assert storage == "runtime" or not [each for each in plan.problems if each.key == "output.storage"]


def test_a_script_of_a_long_run_does_without_drive():
    assert "mount_drive" not in render_script(check(recipe_of(LONG))).text


def test_a_link_of_the_first_release_keeps_its_goal_and_its_disk():
    state = state_of({"model.id": "Qwen/Qwen3-1.7B", "lora.r": 32}, release=1)
    assert (state.goal, state.recipe().output.storage) == ("text", Recipe().output.storage)


@pytest.mark.parametrize(
    ("changes", "way_out"),
    [
        ({}, "copy_exports_to_drive"),
        (LONG, "copy_exports_to_drive"),
        ({"output.storage": "hub"}, "upload_exports"),
    ],
    ids=str,
)
def test_a_large_export_has_a_way_out_that_is_asked_for_at_the_start(changes, way_out, tmp_path):
    code = code_of(build(recipe_of(changes | {"output.ollama": True})))
    assert re.search(rf'{way_out}\((env\.export_)?folder, \["ollama"\]', code["download"])
    assert (list(code)[1] == "drive") == ("drive" in way_out)
    (tmp_path / "cells.py").write_text("\n".join(code.values()), encoding="utf-8")
    assert faults_in(tmp_path / "cells.py") == ""
