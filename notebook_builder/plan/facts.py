"""All the reading of files and asking of the Hub that a plan needs."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..catalog.adapters import AdapterFacts, look_up_adapter
from ..catalog.hub_models import file_in_the_way
from ..catalog.model_facts import ModelFacts
from ..catalog.models import look_up_model
from ..catalog.reward_models import RewardModelFacts, look_up_reward_model
from ..catalog.vocabulary import check_tokenizer_options
from ..data.more_passages import with_more_passages
from ..data.new_rows import with_new_rows
from ..data.records import DataNeeds, Progress
from ..data.report import DataFacts, inspect_data
from ..recipe import Problem, Recipe
from .decision import with_values
from .task import Task

# Where one of these options does not apply, the rows are read as if it had this value.
NEUTRAL = {
    "data.train_on": "assistant",
    "data.system_prompt": "",
    "data.merge_labels": False,
    "data.earlier_run": "",
}


class Facts(NamedTuple):
    task: Task
    model: ModelFacts
    data: DataFacts
    adapter: AdapterFacts | None  # The one that training starts from.
    reward_model: RewardModelFacts | None
    tokenizer_problems: tuple[Problem, ...]
    file_in_the_way: Path | None  # A file of this machine that is where output_dir needs a folder.
    writer: ModelFacts | None  # Of the questions or the drafted labels, where the recipe names one.


def read_facts(
    task: Task, recipe: Recipe, model: ModelFacts, why_model: str, progress: Progress | None
) -> Facts:
    """`why_model` is the reason for a model that was auto."""
    adapter = recipe.model.adapter
    reward_model = recipe.rewards.model_id if recipe.applies("rewards.model_id") else ""
    writer = recipe.documents.writer if recipe.applies("documents.writer") else ""
    writer = recipe.classify.drafter if recipe.applies("classify.drafter") else writer
    data = read_data(task, recipe, model.id if model.usable else None, progress, model)
    return Facts(
        task,
        model,
        replace(data, choices=(("model.id", model.id, why_model), *data.choices)) if why_model else data,
        look_up_adapter(adapter) if adapter else None,
        look_up_reward_model(reward_model) if reward_model else None,
        check_tokenizer_options(recipe.model, model) if model.usable else (),
        file_in_the_way(recipe.output.output_dir),
        look_up_model(writer) if writer else None,
    )


def read_data(
    task: Task,
    recipe: Recipe,
    model_id: str | None,
    progress: Progress | None = None,
    model: ModelFacts | None = None,
) -> DataFacts:
    """Without `model_id`, the rows are read but not tokenized."""
    neutral = {key: value for key, value in NEUTRAL.items() if not recipe.applies(key)}
    reading = with_values(recipe, {**neutral, **task.fixed})
    settle = partial(task.encoder.settle, recipe, model) if task.encoder.settle and model else None
    needs = data_needs(task, recipe, model)
    data = inspect_data(
        reading.data, recipe.classify, needs, reading.model, model_id, task.encoder, progress, settle
    )
    if recipe.applies("predict.source") and recipe.predict.source:
        data = with_new_rows(data, recipe.predict, reading.data)
    if recipe.applies("documents.more_passages") and (place := recipe.documents.more_passages):
        data = with_more_passages(data, place, recipe.data.read_in_notebook, needs.passage_tokens)
    key = "generation.max_completion_length"
    return replace(data, completion_length=recipe.get(key)) if recipe.applies(key) else data


def data_needs(task: Task, recipe: Recipe, model: ModelFacts | None = None) -> DataNeeds:
    return task.needs(recipe, model) if callable(task.needs) else task.needs
