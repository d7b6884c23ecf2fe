"""Making a Plan from the facts: choose, then check."""

from collections.abc import Iterable
from dataclasses import replace

from ..catalog.gpus import look_up_gpu
from ..catalog.model_facts import ModelFacts
from ..problems import UNSUPPORTED
from ..recipe import LoraOptions, Problem, Recipe
from .auto_values import choose_values
from .checks.adapter import check_adapter
from .checks.fit import check_memory, with_fixes_that_fit
from .checks.general import GENERAL_CHECKS
from .checks.model import check_model_options
from .checks.options import check_options
from .checks.outputs import check_output_folder, check_outputs
from .checks.scale import check_scale
from .facts import Facts, data_needs
from .kaggle_size import within_kaggle_size
from .plan import Plan
from .storage import choose_storage
from .writer import plan_writer

LEVELS = ("error", "warning", "notice")


def plan_run(recipe: Recipe, facts: Facts, other_models: Iterable[ModelFacts]) -> Plan:
    """`other_models` suit the same task. A run that does not fit is offered a smaller one."""
    plan = _choose(recipe, facts)
    problems = _check(plan, facts)
    if plan.model.usable:
        problems = [with_fixes_that_fit(plan, problem) for problem in problems]
        problems += check_memory(plan, other_models)
    return replace(plan, problems=tuple(sorted(problems, key=lambda problem: LEVELS.index(problem.level))))


def _choose(recipe: Recipe, facts: Facts) -> Plan:
    task, adapter, reward_model = facts.task, facts.adapter, facts.reward_model
    gpu = look_up_gpu(recipe.hardware.gpu)
    data = within_kaggle_size(facts.data, recipe) if recipe.on_kaggle else facts.data
    workload = replace(
        task.workload(data, recipe),
        choices=data.choices,
        reward_model_parameters=reward_model.parameters if reward_model else 0,
    )
    model = task.as_trained(facts.model, recipe, workload)
    in_effect = recipe.model_copy(update={"lora": adapter.lora or LoraOptions()}) if adapter else recipe
    decision = choose_values(task, in_effect, model, gpu, workload)
    writing = workload.writing or workload.drafting
    plan = Plan(
        task=task,
        recipe=recipe,
        model=model,
        gpu=gpu,
        needs=data_needs(task, recipe, model),
        data=data,
        workload=workload,
        decision=decision,
        adapter=adapter,
        reward_model=reward_model,
        writing=writing and plan_writer(facts.writer, model, gpu, decision.run, writing),
    )
    if recipe.output.storage != "auto":
        return plan
    choices = decision.choices | {"output.storage": choose_storage(plan)}  # It follows from the run's time.
    return replace(plan, decision=replace(decision, choices=choices))


def _check(plan: Plan, facts: Facts) -> list[Problem]:
    problems = [*check_model_options(plan), *facts.tokenizer_problems, *plan.data.problems]
    for check in (
        *plan.task.checks,
        *GENERAL_CHECKS,
        check_outputs,
        check_options,
        check_adapter,
        check_scale,
    ):
        problems += check(plan)
    problems += check_output_folder(plan, facts.file_in_the_way)
    # Advice on how to use an option would mislead where the task cannot use it at all.
    refused = {problem.key for problem in problems if problem.code == UNSUPPORTED}
    return [problem for problem in problems if problem.code == UNSUPPORTED or problem.key not in refused]
