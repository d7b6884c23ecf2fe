"""Gathering facts, choosing and planning as they were released, before a task was passed along."""

from dataclasses import replace
from typing import Any, NamedTuple

from .. import api
from ..catalog.adapters import AdapterFacts
from ..catalog.gpus import Gpu
from ..catalog.model_facts import ModelFacts
from ..catalog.reward_models import RewardModelFacts
from ..data.records import Progress
from ..data.report import DataFacts
from ..plan import auto_values, workload
from ..plan.facts import Facts
from ..plan.memory.estimate import MemoryEstimate
from ..plan.plan import Plan
from ..plan.workload import Workload
from ..recipe import Problem, Recipe
from ..task import Task
from ..tasks import find_task
from .data_needs import DataReport, as_report
from .forwarding import names_from
from .plan_memory import as_released

__getattr__ = names_from(auto_values, workload)


class Companions(NamedTuple):
    adapter: AdapterFacts | None = None
    reward_model: RewardModelFacts | None = None
    tokenizer_problems: tuple[Problem, ...] = ()


class Decision(auto_values.Decision):
    def __init__(
        self,
        choices: dict[str, auto_values.Choice],
        room: dict[str, int],
        run: Any,  # The released RunShape, which has all the attributes of today's.
        memory: MemoryEstimate,
        task: Task | None = None,
        ruled_out: dict[str, str] | None = None,
    ) -> None:
        super().__init__(task or find_task(run.method), choices, room, run, memory, ruled_out or {})


def _as_released(decision: auto_values.Decision) -> Decision:
    run = as_released(decision.run, decision.task.method)
    return Decision(
        decision.choices, decision.token_budget, run, decision.memory, decision.task, decision.ruled_out
    )


def gather_facts(
    recipe: Recipe, progress: Progress | None = None
) -> tuple[ModelFacts, DataReport, Companions]:
    facts = api.gather_facts(recipe, progress)
    companions = Companions(facts.adapter, facts.reward_model, facts.tokenizer_problems)
    return facts.model, as_report(facts.data, recipe.method), companions


def make_plan(
    recipe: Recipe, model: ModelFacts, data: DataFacts, companions: Companions | None = None
) -> Plan:
    facts = Facts(find_task(recipe.method, model), model, data, *(companions or Companions()))
    plan = api.make_plan(recipe, facts)
    return replace(plan, decision=_as_released(plan.decision))


def read_workload(data: DataFacts, recipe: Recipe) -> Workload:
    return find_task(recipe.method).workload(data, recipe)


def decide(recipe: Recipe, model: ModelFacts, gpu: Gpu, workload: Workload) -> Decision:
    task = find_task(recipe.method, model)
    return _as_released(auto_values.choose_values(task, recipe, model, gpu, workload))
