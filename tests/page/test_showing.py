"""Which options the server puts in view."""

import pytest

from components.showing import source_views
from lora_kit.io.options import ReadOptions
from notebook_builder import Recipe
from notebook_builder.data.records import Source
from notebook_builder.recipe import OPTIONS


@pytest.mark.parametrize("method", OPTIONS["method"].words)
def test_each_method_shows_its_own_options_at_its_own_defaults(method, page):
    recipe = Recipe(goal="chat", method=method, hardware={"gpu": "2xT4"})
    page.set({"method": method, "hardware.gpu": "2xT4"})
    assert page.state.recipe() == recipe and page.form["data.source"] == recipe.data.source
    assert set(page.answer["views"]) == set(filter(recipe.applies, OPTIONS))


@pytest.mark.parametrize(
    ("typed", "key", "shown"),
    [
        ({}, "hardware.strategy", False),
        ({"hardware.gpu": "2x t4"}, "hardware.strategy", True),
        ({"hardware.gpu": "2xT4", "hardware.num_gpus": "1"}, "hardware.strategy", False),
        ({"hardware.gpu": "H1", "hardware.num_nodes": "2"}, "hardware.strategy", True),
        ({}, "output.hub_model_id", False),
        ({"output.storage": "hub"}, "output.hub_model_id", True),
        ({"optimizer.optim": " SGD", "lora.r": "many"}, "optimizer.sgd_momentum", True),
        ({"training.activation_checkpointing": "false"}, "training.activation_checkpointing_kwargs", False),
        ({"model.adapter": "ann/earlier"}, "lora.r", False),
        ({"generation.use_vllm": True}, "generation.vllm_mode", False),
    ],
)
def test_values_count_as_people_type_them_whether_or_not_the_form_is_valid(typed, key, shown, page):
    assert (key in page.set(typed).answer["views"]) is shown


def test_columns_configs_and_splits_come_into_view_once_set_or_needed(page):
    keys = ("lora.r", "lora.bias", "data.prompt_column", "data.split")
    assert [page.answer["views"][key] for key in keys] == ["beginner", "expert", "expert", None]
    page.set({"data.prompt_column": "Said", "data.split": "extra"})
    assert [page.answer["views"][key] for key in keys[2:]] == ["beginner", "beginner"]
    of_file = source_views(Source("a.csv", ReadOptions()))
    assert of_file["data.prompt_column"] == "beginner" and "data.split" not in of_file
    of_hub = source_views(Source("a/b", ReadOptions(), kind="hub", splits=("train", "extra")))
    assert (of_hub["data.config"], of_hub["data.split"]) == ("expert", "beginner")


def test_a_value_that_differs_and_has_an_effect_is_listed_and_escaped(page):
    page.set({"output.run_name": "<b>", "lora.use_dora": True, "generation.beta": "1", "lora.r": "16"})
    listed = page.answer["panels"]["differences"]
    assert "Run name: &lt;b&gt;" in listed and "DoRA: on" in listed
    assert "generation.beta" not in listed and "Rank" not in listed
    assert "Method: dpo" in page.set({"method": "dpo"}).answer["panels"]["differences"]
    assert page.send(kind="reset", keys=["method"]).answer["goal"] == "chat"
