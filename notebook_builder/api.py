"""The Python API: `check` a recipe, or `build` its notebook. `progress` is told the rows read so far."""

from .data.records import Progress
from .plan.plan import Plan
from .plan.planner import gather_facts, make_plan
from .recipe import Recipe, RecipeError
from .render.notebook import Notebook, render_notebook


def check(recipe: Recipe, progress: Progress | None = None) -> Plan:
    """What would run: its `problems`, `memory`, `choices` and more. `to_dict()` is what `check --json` prints."""
    return make_plan(recipe, *gather_facts(recipe, progress))


def build(recipe: Recipe, progress: Progress | None = None) -> Notebook:
    """Raises RecipeError if the plan has errors. Warnings are in the notebook's `plan.problems`."""
    plan = check(recipe, progress)
    if plan.errors:
        raise RecipeError(plan.errors)
    return render_notebook(plan)
