"""When the Images goal takes an image classifier, what is planned for one, and what is refused."""

import json
from urllib.parse import quote

import pytest

from components.panels.data import row_panel
from components.panels.recipe import state_yaml
from components.state.form_state import FormState
from components.state.opening import link_of, open_link
from lora_kit.tokens.labelled_images import IMAGE_CLASSIFIER
from notebook_builder import Recipe, build, check
from notebook_builder.catalog.model_facts import facts_from_config, with_outputs
from notebook_builder.catalog.models import catalog_config
from notebook_builder.recipe.media import AUTO_FOR_IMAGES, VISION_MODEL
from notebook_builder.recipe.migrate import former_values
from notebook_builder.recipe.opening import open_recipe
from tests.support.samples import WORDS
from tests.support.tiny_media import as_csv, colour_folders, picture, write_zip

pytestmark = pytest.mark.usefixtures("offline")
SMALL = "facebook/dinov2-small"


def with_table(*header, cells):
    files = {f"{n}.png": picture(seed=n) for n in range(24)}
    return files | {"metadata.csv": as_csv(header, *map(cells, range(24)))}


CAPTIONS = with_table("file_name", "text", cells=lambda n: (f"{n}.png", f"Receipt number {n}"))
QUESTIONS = with_table("file_name", "question", "answer", cells=lambda n: (f"{n}.png", f"{n}?", WORDS[n % 2]))
PAIRS = with_table("file_names", "label", cells=lambda n: (json.dumps([f"{n}.png", "0.png"]), WORDS[n % 2]))


@pytest.fixture
def opened(tmp_path):
    def make(files, *words):
        source = write_zip(tmp_path / "images.zip", files)
        return open_recipe("", ["goal=images", f"data.source={source}", *words])[:2]

    return make


@pytest.mark.parametrize(
    ("files", "words", "task", "model"),
    [
        (colour_folders(), [], "classify_images", IMAGE_CLASSIFIER),
        (colour_folders(), [f"model.id={SMALL}"], "classify_images", SMALL),
        (colour_folders(), ["method=classify"], "classify_images", IMAGE_CLASSIFIER),
        (colour_folders(), ["goal=classifier"], "classify_images", IMAGE_CLASSIFIER),
        (colour_folders(), ["method=sft"], "images", VISION_MODEL),
        (colour_folders(), [f"model.id={VISION_MODEL}"], "images", VISION_MODEL),
        (colour_folders(), ["media.train=tower"], "images", VISION_MODEL),
        (colour_folders(), ["data.read_in_notebook=true"], "images", VISION_MODEL),
        (CAPTIONS, [], "images", VISION_MODEL),
        (QUESTIONS, [], "images", VISION_MODEL),
        (PAIRS, [], "images", VISION_MODEL),
    ],
    ids=range(11),
)
def test_the_goal_takes_a_head_where_one_image_decides_a_label(opened, files, words, task, model):
    plan = check(opened(files, *words)[0])
    assert (plan.task.name, plan.model.id, plan.errors) == (task, model, [])
    assert plan.recipe.method == plan.task.method


def test_the_plan_has_the_labels_a_preview_and_estimates(opened):
    plan = check(opened(colour_folders(), "classify.class_weights=true")[0])
    assert plan.workload.labels == dict.fromkeys(WORDS, 8) and plan.settings.classify.class_weights
    assert [problem.code for problem in plan.problems] == []
    assert (plan.value("media.resolution"), plan.workload.lengths) == (224, [257])
    assert plan.value("quantization.mode") == "none" and plan.memory.fits and 0 < plan.minutes[0] < 5
    assert "<img" in (shown := row_panel(plan, 0)) and '<span class="trained">blue</span>' in shown


def test_its_notebook_opens_as_the_same_notebook(opened):
    recipe, origin = opened(colour_folders())
    notebook = build(recipe, origin=origin)
    recipe, origin, _ = open_recipe(notebook.content.decode(), [])
    assert build(recipe, origin=origin).content == notebook.content


@pytest.mark.parametrize(
    ("files", "words", "code"),
    [
        (PAIRS, [], "not_one_image"),
        (QUESTIONS, [], "prompts_not_read"),
        (CAPTIONS, [], "bad_targets"),
        (colour_folders(), ["media.resolution=2048"], "resolution_too_high"),
        (colour_folders(), ["training.max_length=64"], "unsupported_by_task"),
        (colour_folders(), ["output.ollama=true"], "unsupported_by_task"),
        (colour_folders(), ["method=dpo"], "wrong_method"),
    ],
    ids=range(7),
)
def test_what_a_head_cannot_do_is_named(opened, files, words, code):
    assert code in [problem.code for problem in check(opened(files, f"model.id={SMALL}", *words)[0]).problems]


def test_todays_link_and_yaml_leave_the_choice_to_the_data():
    state = FormState().with_goal("images")
    assert open_link(FormState(), link_of(state)).state.recipe() == state.recipe()
    assert Recipe.loads(state_yaml(state)).model.id == state.recipe().model.id == AUTO_FOR_IMAGES


def test_what_an_earlier_release_stored_keeps_its_vision_model():
    link = quote(json.dumps({"goal": "images", "method": "sft"}))
    state = open_link(FormState(), link).state
    assert open_link(FormState(), link_of(state)).state.recipe().model.id == VISION_MODEL
    assert Recipe.loads("goal: images\nmethod: sft").model.id == state.recipe().model.id == VISION_MODEL
    assert former_values(2, "images", "sft")["model.id"] == VISION_MODEL


@pytest.mark.parametrize(
    "config",
    [
        catalog_config(IMAGE_CLASSIFIER),
        {"model_type": "dinov2_with_registers", "use_swiglu_ffn": True, "patch_size": 14},
        {"model_type": "vit", "qkv_bias": False},
    ],
    ids=range(3),
)
def test_the_modules_are_those_of_transformers(config):
    import torch
    from transformers import AutoConfig, AutoModelForImageClassification

    with torch.device("meta"):
        model = AutoModelForImageClassification.from_config(AutoConfig.for_model(**config, num_labels=7))
    shape = with_outputs(facts_from_config("a/b", config), 7).architecture.scorer
    linear = {name for name, module in model.named_modules() if isinstance(module, torch.nn.Linear)}
    assert {path for path, module in shape.named_modules() if module.kind in ("linear", "head")} == linear
    assert shape.parameters == model.num_parameters()
