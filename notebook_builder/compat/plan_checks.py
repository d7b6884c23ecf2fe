"""The checks as they were released, when they found the task from the recipe."""

from collections.abc import Iterator

from ..catalog.gpus import Gpu
from ..catalog.model_facts import ModelFacts
from ..catalog.vocabulary import check_tokenizer_options
from ..plan.checks import adapter, extra, fit, lora
from ..plan.checks import model as model_checks
from ..plan.checks import task as task_checks
from ..plan.plan import Plan
from ..recipe import Problem, Recipe
from ..tasks import TASKS as ALL_TASKS
from ..tasks import _reinforcement_checks, _reward_checks, find_task
from .forwarding import names_from

__getattr__ = names_from(
    adapter, extra, lora, model_checks, task_checks, _reinforcement_checks, _reward_checks
)

TASKS = adapter.ADAPTER_TYPES
SHAPES = {task.method: task.shapes for task in ALL_TASKS if not task.claims}
CONFIG_CLASSES = {task.name: task.config for task in ALL_TASKS}
GRPO_LOSSES = find_task("grpo").config_choices["loss_type"]


def check_model(recipe: Recipe, model: ModelFacts, gpu: Gpu) -> list[Problem]:
    return model_checks.check_model_options(find_task(recipe.method, model), recipe, model, gpu)


def check_lora(recipe: Recipe, model: ModelFacts) -> Iterator[Problem]:
    return lora.check_lora_options(find_task(recipe.method, model), recipe, model)


def check_tokenizer(recipe: Recipe, model: ModelFacts) -> tuple[Problem, ...]:
    return check_tokenizer_options(recipe.model, model)


def check_fit(plan: Plan) -> Iterator[Problem]:
    return fit.check_memory(plan, ALL_TASKS)


def check_rewards(plan: Plan) -> Iterator[Problem]:
    for check in plan.task.last_checks:
        yield from check(plan)


def check_method(plan: Plan) -> Iterator[Problem]:
    return task_checks.check_task(plan, ALL_TASKS)
