"""From a stored recipe or a link back to a State: which values were its goal's, and which the user's."""

from collections.abc import Mapping

from .documents import Origin, parse_document, parse_origin
from .goals import NO_GOAL
from .migrate import RELEASE, former_values, guess_origin, release_of_file
from .parsing import Overrides, read_overrides, read_values
from .presets import PRESETS
from .problems import Problem
from .recipe import Recipe, parse_recipe
from .schema import OPTIONS
from .state import State


def open_recipe(text: str, overrides: Overrides) -> tuple[Recipe, Origin | None, list[Problem]]:
    """A recipe, notebook or script with overrides, which change it as they would change the form."""
    document, origin = parse_document(text), parse_origin(text)
    recipe, notices = parse_recipe(document, overrides)
    values, changes = read_values(document)[0], read_values(read_overrides(overrides))[0]
    if not (origin or "goal" in values or "goal" in changes):
        return recipe, None, notices
    choices = {key: changes[key] for key in changes if key in ("goal", "method")}
    state = state_of(values, origin, release_of_file(text)).with_values(choices)
    state = state.with_values({key: recipe.get(key) for key in changes if key not in choices})
    return state.recipe(), state.origin(), notices


def state_of(values: Mapping[str, object], origin: Origin | None = None, release: int = RELEASE) -> State:
    """`values` is a recipe by dotted key. Raises RecipeError where one that names no goal is invalid."""
    if "goal" in values:
        state = State().with_values(values)
        return state.inheriting(former_values(release, state.goal, state.method))
    recipe = parse_recipe(former_values(release) | dict(values))[0]
    stored = {key: recipe.get(key) for key in OPTIONS}
    origin = origin or guess_origin(stored, values.keys(), release)
    own = {key: value for key, value in stored.items() if key in origin["set"] and key != "method"}
    goal = origin["goal"] if origin["goal"] in PRESETS else NO_GOAL
    state = State(goal=goal, method=recipe.method, values=own)
    if state.method_is_open and state.resolved()["model.id"] != recipe.model.id:
        state = state.with_values({"method": recipe.method})
    return state.inheriting(stored)
