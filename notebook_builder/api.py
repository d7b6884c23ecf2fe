"""The Python API: `check` a recipe, or build its notebook, script or bundle.

`progress` is told the rows read so far. Each build raises RecipeError if the plan has errors, and leaves
warnings in its result's `plan.problems`. `origin` is stored with the recipe, for reopening.
"""

from collections.abc import Iterable
from dataclasses import replace

from .data.records import Progress
from .plan.facts import Facts, read_facts
from .plan.plan import Plan
from .plan.planner import plan_run
from .recipe import Problem, Recipe
from .recipe.documents import Origin
from .recipe.problems import raise_errors
from .render.bundle import Bundle, render_bundle
from .render.notebook import Notebook, render_notebook
from .render.script import Script, render_script
from .tasks import as_chosen, choose_model, choose_task, models_for


def check(recipe: Recipe, progress: Progress | None = None) -> Plan:
    """What would run: its `problems`, `memory`, `choices` and more. `to_dict()` is what `check --json` prints."""
    return make_plan(recipe, gather_facts(recipe, progress))


def describe_refusal(problems: Iterable[Problem]) -> dict[str, object]:
    """In place of `Plan.to_dict()`, for a recipe that gives no plan."""
    nothing = dict.fromkeys(("trainable_parameters", "memory", "data"))
    return {"problems": [problem.to_dict() for problem in problems], **nothing}


def gather_facts(recipe: Recipe, progress: Progress | None = None) -> Facts:
    """The slow half of `check`: it reads files and asks the Hub."""
    model, reason = choose_model(recipe, progress)
    task = choose_task(recipe, model, progress)
    return read_facts(task, as_chosen(recipe, task), model, reason, progress)


def make_plan(recipe: Recipe, facts: Facts) -> Plan:
    """The quick half of `check`, which touches nothing outside."""
    return plan_run(as_chosen(recipe, facts.task), facts, models_for(facts.task, recipe))


def build(recipe: Recipe, progress: Progress | None = None, origin: Origin | None = None) -> Notebook:
    return render_notebook(_sound_plan(recipe, progress, origin))


def build_script(recipe: Recipe, progress: Progress | None = None, origin: Origin | None = None) -> Script:
    return render_script(_sound_plan(recipe, progress, origin))


def build_bundle(recipe: Recipe, progress: Progress | None = None, origin: Origin | None = None) -> Bundle:
    return render_bundle(_sound_plan(recipe, progress, origin))


def _sound_plan(recipe: Recipe, progress: Progress | None, origin: Origin | None) -> Plan:
    plan = check(recipe, progress)
    raise_errors(plan.problems)
    return replace(plan, origin=origin)
