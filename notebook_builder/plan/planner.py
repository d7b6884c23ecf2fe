"""Making a Plan from the facts: choose, then check."""

from collections.abc import Sequence
from dataclasses import replace

from ..catalog.gpus import look_up_gpu
from ..catalog.model_facts import with_outputs
from ..recipe import LoraOptions, Recipe
from ..task import Task
from .auto_values import choose_values
from .checks.adapter import check_adapter
from .checks.fit import check_memory, with_fixes_that_fit
from .checks.general import check_plan
from .checks.model import check_model_options
from .checks.options import check_options
from .checks.outputs import check_output_folder
from .checks.scale import check_scale
from .checks.task import check_task
from .facts import Facts
from .kaggle_size import within_kaggle_size
from .plan import Plan
from .storage import choose_storage

LEVELS = ("error", "warning", "notice")


def plan_run(recipe: Recipe, facts: Facts, tasks: Sequence[Task]) -> Plan:
    """The other `tasks` serve the fixes that name another method or model."""
    task, model, adapter, reward_model = facts.task, facts.model, facts.adapter, facts.reward_model
    gpu = look_up_gpu(recipe.hardware.gpu)
    data = within_kaggle_size(facts.data, recipe) if recipe.on_kaggle else facts.data
    workload = task.workload(data, recipe)
    workload = replace(workload, choices=data.choices)
    if workload.head:
        model = with_outputs(model, workload.head.outputs)
    if reward_model:
        workload = replace(workload, reward_model_parameters=reward_model.parameters)
    in_effect = recipe.model_copy(update={"lora": adapter.lora or LoraOptions()}) if adapter else recipe
    decision = choose_values(task, in_effect, model, gpu, workload)
    writer = (facts.writer or model) if workload.writing else None
    plan = Plan(recipe, model, gpu, data, workload, decision, (), adapter, reward_model, writer=writer)
    if recipe.output.storage == "auto":  # It follows from the time that the other choices take.
        choices = decision.choices | {"output.storage": choose_storage(plan)}
        plan = replace(plan, decision=replace(decision, choices=choices))
    problems = [
        *check_model_options(task, in_effect, model, gpu),
        *facts.tokenizer_problems,
        *data.problems,
        *check_task(plan, tasks),
        *check_plan(plan),
        *check_output_folder(plan, facts.file_in_the_way),
        *check_options(plan),
        *check_adapter(plan),
        *(problem for check in task.last_checks for problem in check(plan)),
        *check_scale(plan),
    ]
    if not any(problem.level == "error" for problem in model.problems):
        problems = [with_fixes_that_fit(plan, problem) for problem in problems]
        problems += check_memory(plan, tasks)
    return replace(plan, problems=tuple(sorted(problems, key=lambda problem: LEVELS.index(problem.level))))
