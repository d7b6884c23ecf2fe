"""Recipes, links, forms and a notebook that the first release wrote. They are never written again."""

import json
from pathlib import Path
from urllib.parse import quote

import nbformat
import pytest
import yaml

from components.values import form_values
from notebook_builder import Recipe, build
from notebook_builder.recipe import parse_recipe
from notebook_builder.recipe.migrate import FORMER_DEFAULTS, FORMER_GOALS
from notebook_builder.recipe.presets import PRESETS
from notebook_builder.recipe.schema import suits
from tests.page.form import Page
from tests.page.visitor import recipe_in, rows_in

pytestmark = pytest.mark.usefixtures("offline")
FOLDER = Path(__file__).with_name("version_1")


def stored_values(name):
    text = (FOLDER / name).read_text(encoding="utf-8")
    document = yaml.safe_load(text) if name.endswith(".yaml") else json.loads(text)
    if name.endswith(".ipynb"):
        document = document["metadata"]["lora_notebook"]["recipe"]
    groups = {group: values for group, values in document.items() if isinstance(values, dict)}
    return {f"{group}.{key}": value for group, values in groups.items() for key, value in values.items()}


@pytest.mark.parametrize("name", ["defaults.json", "eight-bit.json", "expert.yaml", "built.ipynb"])
def test_a_saved_recipe_loads_whole_and_builds(name, monkeypatch):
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


def released_values(goal):
    values = {**PRESETS[goal].changes, **FORMER_GOALS.get(goal, {})}
    return form_values({key: value for key, value in values.items() if key not in FORMER_DEFAULTS})


@pytest.mark.parametrize("first", [goal for goal in PRESETS if goal != "search"])  # No release had that.
def test_a_link_of_the_first_release_opens_whole_with_its_goal_and_leaves_nothing_of_it(first, tmp_path):
    values = released_values(first) | {"lora.lora_alpha": "7"}
    for second in PRESETS:
        page = Page(tmp_path).send(kind="link", text=quote(json.dumps(values)))
        assert page.answer["goal"] == first
        former = {key: value for key, value in FORMER_DEFAULTS.items() if suits(key, page.state.method)}
        assert page.state.recipe() == parse_recipe(former | values)[0]
        assert (
            page.set({"goal": second}).form
            == Page(tmp_path).set({"goal": second, "lora.lora_alpha": "7"}).form
        )


def test_a_notebook_of_the_first_release_opens_whole_with_its_columns_and_rows(tmp_path):
    page = Page(tmp_path)
    stored = (FOLDER / "built.ipynb").read_bytes()
    again = page.bring("built.ipynb", stored).download()
    assert recipe_in(again) == Recipe.loads(stored.decode()).to_dict()
    assert rows_in(again) == rows_in(stored)


def test_a_saved_form_of_the_first_release_opens_whole(tmp_path):
    page = Page(tmp_path)
    values = released_values("classifier") | {"lora.r": "many", "data.eval_source": "test.csv"}
    aside = {"dpo": {"values": {"preference.beta": "0.3", "optimizer.learning_rate": "1e-6"}, "goal": None}}
    saved = {
        "values": values,
        "goal": "classifier",
        "files": {"test.csv": "abc"},
        "aside": aside,
        "view": "expert",
    }
    page.restore(saved | {"pending": {"extra": "data_seed: 7"}})
    assert values.items() <= page.form.items() and page.form["method"] == "sft"
    assert page.state.values == {"lora.r": "many", "data.eval_source": "test.csv", "preference.beta": "0.3"}
    assert page.state.files["data.eval_source"].token == "abc" and "extra" in page.state.pending
    assert "For dpo you had Learning rate: 1e-6" in page.said
