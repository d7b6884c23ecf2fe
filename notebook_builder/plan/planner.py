"""Making a Plan: gather the facts, choose, then check."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..catalog.gpus import look_up_gpu
from ..catalog.model_facts import ModelFacts
from ..catalog.models import look_up_model
from ..data.report import DataReport, report_data
from ..recipe import Recipe
from .checks import check_plan
from .choose import decide, read_workload
from .fit import check_fit
from .model_checks import check_model
from .plan import Plan

LEVELS = ("error", "warning", "notice")


def gather_facts(recipe: Recipe, progress: Callable[..., Any] | None = None) -> tuple[ModelFacts, DataReport]:
    """All the reading of files and asking of the Hub that a plan needs."""
    model = look_up_model(recipe.model.id, recipe.model.revision)
    usable = not any(problem.level == "error" for problem in model.problems)
    return model, report_data(recipe, model.id if usable else None, progress)


def make_plan(recipe: Recipe, model: ModelFacts, data: DataReport) -> Plan:
    gpu, workload = look_up_gpu(recipe.hardware.gpu), read_workload(data)
    plan = Plan(recipe, model, gpu, data, workload, decide(recipe, model, gpu, workload))
    problems = [*check_model(recipe, model, gpu), *data.problems, *check_plan(plan)]
    if not any(problem.level == "error" for problem in model.problems):
        problems += check_fit(plan)
    return replace(plan, problems=tuple(sorted(problems, key=lambda problem: LEVELS.index(problem.level))))
