"""Chooses the task. Each is declared as TASK in a file of its name; files that start with _ are shared."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from lora_kit.tokens.labelled_images import IMAGE_CLASSIFIER

from ..catalog.datasets import CatalogDataset, catalog_datasets
from ..catalog.model_facts import ModelFacts
from ..catalog.models import catalog_encoders, catalog_media_models, catalog_models, look_up_model
from ..data.languages import choose_classifier, choose_encoder
from ..data.records import Progress, Shape
from ..data.source import load_source
from ..plan.draft import Draft
from ..plan.facts import data_needs
from ..plan.task import Task
from ..problems import error, use_model
from ..recipe import OPTIONS, Fix, Problem, Recipe
from ..recipe.inputs import EMBEDDER, MULTILINGUAL_EMBEDDER
from ..recipe.media import AUTO_FOR_IMAGES, VISION_MODEL
from . import (
    classify,
    classify_encoder,
    classify_images,
    dpo,
    embed,
    grpo,
    images,
    kto,
    lookup,
    questions,
    reward,
    rloo,
    seq2seq,
    sft,
    speech,
)
from ._reward_checks import try_rewards as try_rewards
from ._shape_checks import check_shape

GENERAL = {file.TASK.method: file.TASK for file in (sft, dpo, kto, grpo, rloo, reward, classify, embed)}
SPECIAL = (seq2seq, classify_encoder, classify_images, images, speech, questions, lookup)
TASKS = (*GENERAL.values(), *(file.TASK for file in SPECIAL))
# What the catalog of data sets calls each shape.
DATASET_USES = {"messages": "sft", "preference": "preference", "labels": "kto", "prompts": "grpo"}
FOR_LABELLED_IMAGES = IMAGE_CLASSIFIER, "an image encoder with a head learns labels in minutes"
FOR_OTHER_IMAGES = VISION_MODEL, "a vision model can write any answer about an image"


def find_task(method: str, model: ModelFacts | None = None, shape: Shape | None = None) -> Task:
    """The first line that holds decides. A model that only one task can train comes before the data."""
    if model and model.model_type == "whisper":
        return _only(speech.TASK, "a speech model", method)
    if model and model.seq2seq:
        return _only(seq2seq.TASK, "an encoder-decoder model", method)
    if model and model.encoder and method != "embed":
        return _only(classify_encoder.TASK, "an encoder", method)
    if model and model.image_encoder:
        return _only(classify_images.TASK, "an image encoder", method)
    if model and not model.text_alone:
        return _only(images.TASK, "a vision model", method)
    if method == "sft" and shape == "passages":
        return questions.TASK
    if method == "sft" and shape == "image" and model and model.vision:
        return images.TASK
    return GENERAL[method]


@cache  # The memory estimate's caches know a TaskCost by its identity.
def _only(task: Task, model_kind: str, method: str) -> Task:
    """`task` alone trains this kind of model. By another method, the plan says so and still describes it."""
    if method == task.method:
        return task

    def wrong_method(plan: Draft) -> Iterator[Problem]:
        message = f"{plan.model.id} is {model_kind}, which {method} cannot train. Only {task.method} can."
        switch = Fix(f"Use {task.method}", {"method": task.method, "model.id": plan.recipe.model.id})
        default = use_model(OPTIONS["model.id"].default_for(method))
        yield error("wrong_method", "method", message, switch, *default)

    asked = GENERAL[method]
    return replace(
        asked,
        checks=(check_shape, wrong_method),
        encoder=task.encoder,
        as_trained=task.as_trained,
        cost=replace(asked.cost, peaks=task.cost.peaks, sample_bytes=task.cost.sample_bytes),
    )


def choose_task(recipe: Recipe, model: ModelFacts | None = None, progress: Progress | None = None) -> Task:
    """As `find_task`. It reads the data only for a model such as Gemma, which takes text alone or with images."""
    if model and model.image_encoder and recipe.method == "sft":  # The Images goal's method; see `as_chosen`.
        return classify_images.TASK
    task = find_task(recipe.method, model, None if recipe.documents.learn == "text" else "passages")
    if task is questions.TASK and recipe.documents.learn == "lookup":
        # Questions that are written already come without their documents, so they can only be learned.
        source = load_source(recipe.data, data_needs(lookup.TASK, recipe), progress=progress)
        return (
            task
            if source.shape == "messages" or (source.kind != "file" and not source.shape)
            else lookup.TASK
        )
    if task is not sft.TASK or not (model and model.vision):
        return task
    shape = load_source(recipe.data, data_needs(task, recipe, model), progress=progress).shape
    if not shape and recipe.data.media_column not in ("auto", "none"):  # Only the notebook sees the rows.
        shape = "image"
    return find_task(recipe.method, model, shape)


def choose_model(recipe: Recipe, progress: Progress | None = None) -> tuple[ModelFacts, str]:
    """With the reason, where it was auto."""
    name, reason = recipe.model.id, ""
    if name == AUTO_FOR_IMAGES and recipe.method == "classify":
        name, reason = FOR_LABELLED_IMAGES
    elif name == AUTO_FOR_IMAGES:
        source = load_source(recipe.data, data_needs(images.TASK, recipe), progress=progress)
        name, reason = FOR_LABELLED_IMAGES if classify_images.suits(recipe, source) else FOR_OTHER_IMAGES
    elif name == "auto" and recipe.method == "classify":
        source = load_source(recipe.data, data_needs(classify.TASK, recipe), progress=progress)
        name, reason = FOR_LABELLED_IMAGES if source.shape == "image" else choose_classifier(source)
    elif name == "auto" and recipe.method == "embed":
        source = load_source(recipe.data, data_needs(embed.TASK, recipe), progress=progress)
        name, reason = choose_encoder(source, EMBEDDER, MULTILINGUAL_EMBEDDER)
    elif name == "auto":
        name, reason = OPTIONS["model.id"].default_for(recipe.method), "the usual model for this method"
    return look_up_model(name, recipe.model.revision), reason


def as_chosen(recipe: Recipe, task: Task) -> Recipe:
    """With the method of the task that `choose_task` gave."""
    return recipe if recipe.method == task.method else recipe.model_copy(update={"method": task.method})


def models_for(task: Task, recipe: Recipe) -> Iterator[ModelFacts]:
    """The catalog's models that the same task would train."""
    shape = data_needs(task, recipe).shapes[0]
    for model in (*catalog_models(), *catalog_encoders(), *catalog_media_models()):
        if find_task(task.method, model, shape) is (questions.TASK if task is lookup.TASK else task):
            yield model


def datasets_for(method: str) -> list[CatalogDataset]:
    uses = [DATASET_USES.get(shape) for shape in data_needs(GENERAL[method], Recipe()).shapes]
    return [entry for entry in catalog_datasets() if entry.use in uses]
