"""All the reading of files and asking of the Hub that a plan needs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lora_kit.tokens.batching import PACK_LENGTH

from ..catalog.adapters import AdapterFacts, look_up_adapter
from ..catalog.hub_models import file_in_the_way
from ..catalog.model_facts import ModelFacts
from ..catalog.models import look_up_model
from ..catalog.reward_models import RewardModelFacts, look_up_reward_model
from ..catalog.vocabulary import check_tokenizer_options
from ..data.new_rows import with_new_rows
from ..data.records import PASSAGE_TOKENS, DataNeeds, Progress
from ..data.report import DataFacts, inspect_data
from ..data.source import load_source
from ..recipe import OPTIONS, Problem, Recipe
from ..task import Task
from .task_lookup import choose_task

WRITERS_PASSAGE_TOKENS = 256  # The writer of questions reads the passage again for each of its sentences.


class Facts(NamedTuple):
    task: Task
    model: ModelFacts
    data: DataFacts
    adapter: AdapterFacts | None = None  # The one that training starts from.
    reward_model: RewardModelFacts | None = None
    tokenizer_problems: tuple[Problem, ...] = ()
    file_in_the_way: Path | None = None  # A file of this machine that is where output_dir needs a folder.
    writer: ModelFacts | None = None  # Of the questions, where the recipe names one.


def read_facts(
    recipe: Recipe, tasks: Sequence[Task], progress: Progress | None = None, tokenize: bool = True
) -> Facts:
    chosen = _choose_model(choose_task(tasks, recipe.method), recipe, progress)
    model = look_up_model(chosen[1] if chosen else recipe.model.id, recipe.model.revision)
    task = choose_task(tasks, recipe.method, model)
    usable = not any(problem.level == "error" for problem in model.problems)
    adapter = recipe.model.adapter
    reward_model = recipe.rewards.model_id if recipe.applies("rewards.model_id") else ""
    writer = recipe.documents.writer if recipe.applies("documents.writer") else ""
    if not task.claims and not task.model_kind:
        task = _task_for_run(tasks, task, recipe, model, progress)
    model = task.as_trained(model, recipe) if task.as_trained else model
    data = read_data(task, recipe, model.id if usable and tokenize else None, progress, model)
    return Facts(
        task,
        model,
        replace(data, choices=(chosen, *data.choices)) if chosen else data,
        look_up_adapter(adapter) if adapter else None,
        look_up_reward_model(reward_model) if reward_model else None,
        check_tokenizer_options(recipe.model, model) if usable else (),
        file_in_the_way(recipe.output.output_dir),
        look_up_model(writer) if writer else None,
    )


def _choose_model(task: Task, recipe: Recipe, progress: Progress | None) -> tuple[str, str, str] | None:
    """The key, value and reason for a model of auto."""
    if recipe.model.id != "auto":
        return None
    if not task.choose_model:
        return "model.id", OPTIONS["model.id"].default_for(recipe.method), "the usual model for this method"
    source = load_source(recipe.data, data_needs(task, recipe), progress=progress)
    return "model.id", *task.choose_model(source)


def _task_for_run(
    tasks: Sequence[Task], general: Task, recipe: Recipe, model: ModelFacts, progress: Progress | None
) -> Task:
    """A model such as Gemma takes text alone or with pictures, so there the data decides."""
    tasks = [task for task in tasks if task.method == general.method]
    if chosen := next((task for task in tasks if task.chosen_by and task.chosen_by(recipe)), None):
        return chosen
    for task in tasks:
        if task.also_takes and task.also_takes(model):
            shape = load_source(recipe.data, data_needs(general, recipe, model), progress=progress).shape
            if shape in task.shapes or (not shape and recipe.data.media_column not in ("auto", "none")):
                return task
    return general


def read_data(
    task: Task,
    recipe: Recipe,
    model_id: str | None,
    progress: Progress | None = None,
    model: ModelFacts | None = None,
) -> DataFacts:
    """Without `model_id`, the rows are read but not tokenized."""
    options = recipe.data
    if not recipe.applies("data.train_on"):
        options = options.model_copy(update={"train_on": "assistant"})
    if not recipe.applies("data.system_prompt"):
        options = options.model_copy(update={"system_prompt": ""})
    if not recipe.applies("data.merge_labels") or "passages" in task.shapes:
        options = options.model_copy(update={"merge_labels": False})
    model_options = recipe.model
    if not (task.chats and task.thinks):
        model_options = model_options.model_copy(update={"enable_thinking": False})
    settle = partial(task.encoder.settle, recipe, model) if task.encoder.settle and model else None
    needs = data_needs(task, recipe, model)
    data = inspect_data(
        options, recipe.classify, needs, model_options, model_id, task.encoder, progress, settle
    )
    if recipe.applies("predict.source") and recipe.predict.source:
        data = with_new_rows(data, recipe.predict, options)
    return replace(data, completion_length=task.step(recipe).answer_length)


def data_needs(task: Task, recipe: Recipe, model: ModelFacts | None = None) -> DataNeeds:
    columns = task.column_needs(recipe) if task.column_needs else {}
    needs = DataNeeds(task.shapes, task.split_word, **columns, evaluation_rows=task.evaluation_rows)
    if "text" in task.shapes and recipe.data.needs_answers and recipe.data.format != "text":
        needs = needs._replace(needs_answer=True)
    if not needs.kind.takes_documents:
        return needs
    length, limit = recipe.documents.passage_length, recipe.training.max_length
    if isinstance(length, int):
        return needs._replace(passage_tokens=length, wants_passages=True)
    if "passages" in task.shapes:
        return needs._replace(passage_tokens=WRITERS_PASSAGE_TOKENS, wants_passages=True)
    room = (
        limit
        if isinstance(limit, int)
        else min(PACK_LENGTH, (model and model.max_position_embeddings) or PACK_LENGTH)
    )
    tokens = room * PASSAGE_TOKENS // PACK_LENGTH
    return needs._replace(passage_tokens=tokens, wants_passages=False if length == "paragraph" else None)
