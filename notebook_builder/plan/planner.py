"""Making a Plan: gather the facts, choose, then check."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from ..catalog.adapters import AdapterFacts, look_up_adapter
from ..catalog.gpus import look_up_gpu
from ..catalog.model_facts import ModelFacts
from ..catalog.models import look_up_model
from ..catalog.reward_models import RewardModelFacts, look_up_reward_model
from ..catalog.vocabulary import check_tokenizer
from ..data.report import DataReport, report_data
from ..recipe import LoraOptions, Problem, Recipe
from ..tasks._reward_checks import check_rewards
from .auto_values import decide, read_workload
from .checks.adapter import check_adapter
from .checks.fit import check_fit
from .checks.general import check_plan
from .checks.method import check_method
from .checks.model import check_model
from .checks.options import check_options
from .checks.scale import check_scale
from .plan import Plan

LEVELS = ("error", "warning", "notice")


class Companions(NamedTuple):
    """The other models that a recipe may name."""

    adapter: AdapterFacts | None = None
    reward_model: RewardModelFacts | None = None
    tokenizer_problems: tuple[Problem, ...] = ()


def gather_facts(
    recipe: Recipe, progress: Callable[..., Any] | None = None
) -> tuple[ModelFacts, DataReport, Companions]:
    """All the reading of files and asking of the Hub that a plan needs."""
    model = look_up_model(recipe.model.id, recipe.model.revision)
    usable = not any(problem.level == "error" for problem in model.problems)
    data = report_data(recipe, model.id if usable else None, progress, seq2seq=model.seq2seq)
    adapter, judge = recipe.model.adapter, recipe.applies("rewards.model_id") and recipe.rewards.model_id
    return (
        model,
        data,
        Companions(
            look_up_adapter(adapter) if adapter else None,
            look_up_reward_model(judge) if judge else None,
            check_tokenizer(recipe, model) if usable else (),
        ),
    )


def make_plan(
    recipe: Recipe, model: ModelFacts, data: DataReport, companions: Companions | None = None
) -> Plan:
    adapter, judge, tokenizer_problems = companions or Companions()
    gpu = look_up_gpu(recipe.hardware.gpu)
    workload = replace(read_workload(data, recipe), reward_model_parameters=judge.parameters if judge else 0)
    in_effect = recipe.model_copy(update={"lora": adapter.lora or LoraOptions()}) if adapter else recipe
    plan = Plan(
        recipe, model, gpu, data, workload, decide(in_effect, model, gpu, workload), (), adapter, judge
    )
    problems = [*check_model(in_effect, model, gpu), *tokenizer_problems, *data.problems]
    for check in (check_method, check_plan, check_options, check_adapter, check_rewards, check_scale):
        problems += check(plan)
    if not any(problem.level == "error" for problem in model.problems):
        problems += check_fit(plan)
    return replace(plan, problems=tuple(sorted(problems, key=lambda problem: LEVELS.index(problem.level))))
