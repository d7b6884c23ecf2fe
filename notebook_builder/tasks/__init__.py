"""A file for each task, which declares it as TASK. Files that start with _ hold what tasks share."""

from importlib import import_module
from pkgutil import iter_modules

from ..catalog.model_facts import ModelFacts
from ..plan.task_lookup import choose_task
from ..recipe import OPTIONS
from ..task import Task
from ._reward_checks import try_rewards

__all__ = ["TASKS", "find_task", "try_rewards"]


def _list_tasks() -> tuple[Task, ...]:
    """The general task of each method in the recipe's order, then those that claim a kind of model."""
    files = [file.name for file in iter_modules(__path__) if not file.name.startswith("_")]
    tasks = [import_module(f"{__name__}.{name}").TASK for name in files]
    methods = OPTIONS["method"].words
    return tuple(sorted(tasks, key=lambda task: (task.claims is not None, methods.index(task.method))))


TASKS = _list_tasks()


def find_task(method: str, model: ModelFacts | None = None) -> Task:
    return choose_task(TASKS, method, model)
