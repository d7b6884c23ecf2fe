"""Recipes and a notebook that the first release wrote. They are never written again."""

import json
from pathlib import Path

import nbformat
import pytest
import yaml

from notebook_builder import Recipe, build
from notebook_builder.recipe.presets import FORMER_DEFAULTS

FOLDER = Path(__file__).with_name("version_1")


def stored_values(name):
    text = (FOLDER / name).read_text(encoding="utf-8")
    document = yaml.safe_load(text) if name.endswith(".yaml") else json.loads(text)
    if name.endswith(".ipynb"):
        document = document["metadata"]["lora_notebook"]["recipe"]
    groups = {group: values for group, values in document.items() if isinstance(values, dict)}
    return {f"{group}.{key}": value for group, values in groups.items() for key, value in values.items()}


@pytest.mark.parametrize("name", ["defaults.json", "eight-bit.json", "expert.yaml", "built.ipynb"])
def test_a_saved_recipe_loads_whole_and_builds(name, offline, monkeypatch):
    monkeypatch.chdir(FOLDER)
    recipe, stored = Recipe.load(name), stored_values(name)
    assert recipe.method == "sft"
    assert len(stored) > 60
    assert {key: json.loads(json.dumps(recipe.get(key))) for key in stored} == stored
    notebook = build(recipe)
    nbformat.validate(notebook.node)
    assert Recipe.loads(notebook.text) == recipe


def test_a_recipe_that_leaves_values_out_means_what_it_did():
    """But for the values that are now chosen from the rows."""
    short, built = (Recipe.load(FOLDER / name, FORMER_DEFAULTS) for name in ("short.yaml", "built.ipynb"))
    assert short == built
