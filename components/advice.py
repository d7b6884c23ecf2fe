"""A plan's problems as the page offers to mend them: by another goal, where the file suits one."""

from collections.abc import Sequence
from dataclasses import replace

from notebook_builder.plan.plan import Plan
from notebook_builder.recipe import OPTIONS, Fix, Problem, Recipe
from notebook_builder.recipe.file_options import READING_KEYS
from notebook_builder.recipe.goals import serves_goal
from notebook_builder.recipe.presets import PRESETS
from notebook_builder.recipe.state import State
from notebook_builder.suggest.lessons import LAYOUTS
from notebook_builder.suggest.models import MEDIA_SHAPES, shape_wanted, suits_goal
from notebook_builder.suggest.readings import Reading

from .state.form_state import FormState
from .values import DEFAULTS, form_values

COLUMN_KEYS = ("data.format", "data.prompt_column", "data.response_column", "data.prompt_template")
PURPOSE_KEYS = ("documents.learn", "data.needs_answers", "data.media_column")  # They make one goal another.
# The rows, the model and the method do not go together.
MISMATCHES = ("wrong_shape", "wrong_method", "wrong_model_for_data", "needs_answers")
# The rows' columns are not those that the method needs.
MISREADINGS = (
    "bad_targets",
    "answers_without_number",
    "reward_needs_answers",
    "no_usable_rows",
    "one_media_file",
)


def reading_fix(plan: Plan, state: FormState, reading: Reading) -> Fix:
    """It also takes back the columns of another reading, and a model that the goal cannot train."""
    goal = State().with_values({"goal": reading.goal, **reading.values})
    label = PRESETS[reading.goal].title
    if reading.goal == "classifier" and (column := reading.values.get("data.response_column")):
        label += f" for {column[:40]}"
    own = {**state.inherited, **state.values}
    changes: dict[str, object] = {key: DEFAULTS[key] for key in COLUMN_KEYS if key in own}
    changes |= {key: goal.resolved()[key] for key in PURPOSE_KEYS if key in own}
    if "model.id" in own:
        recipe = goal.recipe()
        if not suits_goal(plan.model, goal, recipe, shape_wanted(goal, recipe)):
            changes |= {"model.id": recipe.model.id, "model.revision": "main"}
            label += ", with its own model"
    if "data.source" not in state.files:  # Else the goal would bring its own sample.
        changes["data.source"] = state.form()["data.source"]
    return Fix(label, {"goal": reading.goal, **changes, **reading.values})


def is_in_use(plan: Plan, state: FormState, reading: Reading) -> bool:
    if state.goal != reading.goal or state.method != State().with_values(_choice(reading)).method:
        return False
    # Columns that were found count as much as those that were named.
    settled, form = plan.data.selection.train.settled_options, state.form()
    if reading.values:
        found = {key: getattr(settled, key.removeprefix("data."), "") for key in reading.values}
        return all(value in (form[key], found[key]) for key, value in reading.values.items())
    return not any(key in state.values and form[key] != DEFAULTS[key] for key in COLUMN_KEYS)


def _choice(reading: Reading) -> dict[str, str]:
    return {"goal": reading.goal, **reading.values}


def advise(plan: Plan, recipe: Recipe, state: FormState, readings: Sequence[Reading]) -> list[Problem]:
    """`recipe` is as the form has it, and `readings` are those of the training file."""
    problems = [with_reset_fix(problem, recipe) for problem in plan.problems]
    if list(state.files) == ["data.source"]:  # With one file, its name only makes each message longer.
        name = f"{plan.data.selection.train.name}: "
        problems = [replace(each, message=each.message.removeprefix(name)) for each in problems]
    unfit = [problem for problem in problems if _is_about_fit(plan, problem)]
    if not (unfit and readings):
        return problems
    same_goal = [reading for reading in readings if reading.goal == state.goal]
    fixes = [reading_fix(plan, state, reading) for reading in (same_goal[:1] or readings[:2])]
    fixes = [replace(fix, label=f"Use {fix.label}") for fix in fixes if _changes_anything(state, fix)]
    rest = [problem for problem in problems if problem not in unfit]
    if same_goal or not serves_goal(state.method, state.goal):
        return [*_with_goal_fixes(unfit, fixes), *rest]
    wrong_goal = Problem(
        "error", "data.source", _misfit(plan, state, readings[0]), (*fixes,), code="wrong_goal"
    )
    # Whoever names columns is told what is wrong with them.
    has_named = state.goal not in MEDIA_SHAPES and not state.differences().keys().isdisjoint(COLUMN_KEYS)
    named = [problem for problem in unfit if has_named and problem.code not in MISMATCHES]
    return [*named, wrong_goal, *rest]


def _is_about_fit(plan: Plan, problem: Problem) -> bool:
    is_about_columns = problem.key in COLUMN_KEYS and not plan.data.selection.train.mapping
    return problem.level == "error" and (is_about_columns or problem.code in (*MISMATCHES, *MISREADINGS))


def _changes_anything(state: FormState, fix: Fix) -> bool:
    after = state.with_values({"goal": fix.changes["goal"], **form_values(_options_of(fix))})
    return (after.form(), after.heading()) != (state.form(), state.heading())


def _options_of(fix: Fix) -> dict[str, object]:
    return {key: value for key, value in fix.changes.items() if key != "goal"}


def _with_goal_fixes(unfit: Sequence[Problem], fixes: Sequence[Fix]) -> list[Problem]:
    """A goal sets the method and the model together. Fixes of one of them can lead back to the other."""
    if not fixes:
        return list(unfit)
    own = [[fix for fix in problem.fixes if "method" not in fix.changes] for problem in unfit]
    offered = [[*fixes, *own[0]], *own[1:]]
    return [replace(problem, fixes=tuple(each)) for problem, each in zip(unfit, offered, strict=True)]


def _misfit(plan: Plan, state: FormState, best: Reading) -> str:
    train, title = plan.data.selection.train, PRESETS[state.goal].title
    message = (
        f"{train.name} looks like data for {PRESETS[best.goal].title}. {title} wants {LAYOUTS[state.goal]}."
    )
    if len(train.columns) > 1 and not train.mapping and state.goal not in MEDIA_SHAPES:
        message += " If it is that, set data.prompt_column and data.response_column."
    return message


def with_reset_fix(problem: Problem, recipe: Recipe) -> Problem:
    """Columns that were set for earlier data stay the user's, so a misfit offers to clear them."""
    changed = [key for key in READING_KEYS if recipe.get(key) != OPTIONS[key].default]
    if problem.level != "error" or problem.key not in changed or problem.fixes:
        return problem
    fix = Fix("Detect the columns", {key: OPTIONS[key].default for key in changed})
    return replace(problem, fixes=(fix,))
