"""Recipes, a link, a saved form and a notebook that the second release wrote. They are never written again."""

import json
from pathlib import Path
from urllib.parse import quote

import pytest

from components.state.documents import read_recipe
from notebook_builder import Recipe
from notebook_builder.data.built import second_file
from notebook_builder.recipe.goals import method_of
from notebook_builder.recipe.opening import open_recipe
from tests.page.form import Page
from tests.page.visitor import recipe_in, rows_in

pytestmark = pytest.mark.usefixtures("offline")
FOLDER = Path(__file__).with_name("version_2")


def stored(name):
    return (FOLDER / name).read_text(encoding="utf-8")


def assert_same_values(recipe, document):
    """Of the options that have an effect. That release merged no labels."""
    today = recipe.to_dict()
    groups = {group: values for group, values in document.items() if isinstance(values, dict)}
    keys = [(group, name) for group in groups for name in groups[group] if recipe.applies(f"{group}.{name}")]
    assert len(keys) > 90 and today["method"] == document["method"]
    assert {key: today[key[0]][key[1]] for key in keys} == {key: groups[key[0]][key[1]] for key in keys}
    assert not recipe.data.merge_labels


@pytest.mark.parametrize("name", ["page.yaml", "complete.json"])
def test_a_recipe_has_the_same_values_wherever_it_is_opened(name, tmp_path):
    text = stored(name)
    on_page = Page(tmp_path).bring(name, text).state.recipe()
    for recipe in (on_page, Recipe.load(FOLDER / name), open_recipe(text, [])[0], read_recipe(text)[0]):
        assert_same_values(recipe, json.loads(stored("complete.json")))


def test_the_link_the_form_and_the_yaml_keep_their_values_until_a_goal_is_chosen(tmp_path):
    for page in (
        Page(tmp_path).send(kind="link", text=stored("link.txt").strip()),
        Page(tmp_path).restore(json.loads(stored("saved-form.json"))),
        Page(tmp_path).bring("page.yaml", stored("page.yaml")),
    ):
        assert_same_values(page.state.recipe(), json.loads(stored("complete.json")))
        assert page.answer["goal"] == "extraction"
        assert set(page.state.values) == {"lora.r", "data.system_prompt", "training.packing"}
        assert Recipe.loads(page.answer["yaml"]) == page.state.recipe()
        assert Recipe.loads(page.set({"goal": "extraction"}).answer["yaml"]).quantization.mode == "auto"


def test_a_notebook_opens_with_its_goal_its_values_and_its_rows(tmp_path):
    notebook = stored("built.ipynb")
    page = Page(tmp_path).bring("built.ipynb", notebook)
    again = page.download()
    assert page.answer["goal"] == "classifier"
    assert_same_values(Recipe.loads(again.decode()), recipe_in(notebook))
    assert rows_in(again) == rows_in(notebook)
    assert list(rows_in(again)) == ["train", "evaluation", "predict"]
    assert "Billing" in json.dumps(rows_in(again))  # Beside billing, as another label.


@pytest.mark.parametrize(
    "goal", ["extraction", "tools", "text", "questions", "preferences", "maths", "classifier"]
)
def test_a_link_or_a_form_of_the_second_release_keeps_the_values_that_it_had(goal, tmp_path):
    page, other = Page(tmp_path), Page(tmp_path)
    state = {"goal": goal, "method": method_of(goal)}
    had = {"quantization.mode": "4bit", "model.enable_thinking": "false", "data.needs_answers": False}
    if goal == "classifier":
        had = {"quantization.mode": "auto", "model.id": "sentence-transformers/all-MiniLM-L6-v2"}
    page.send(kind="link", text=quote(json.dumps(state)))
    assert (
        had.items() <= page.form.items() and other.restore({"version": 2, "state": state}).form == page.form
    )
    assert other.send(kind="link", text=page.answer["link"]).form == page.form
    page.set({"goal": goal})
    assert page.form["quantization.mode"] == "auto"
    assert other.send(kind="link", text=page.answer["link"]).form == page.form


def test_the_second_file_of_an_earlier_releases_notebook_is_known():
    call = f'find_rows("data-1.json.gz", "{"a" * 64}", hosted_platform() == "colab")'
    assert second_file(f"carried = {call}") == ("data-1.json.gz", "a" * 64)
