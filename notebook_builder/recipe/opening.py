"""From a stored recipe or a link back to a State: which values were its goal's, and which the user's."""

from collections.abc import Mapping
from pathlib import PureWindowsPath

from .documents import Origin, parse_document, parse_origin
from .file_options import SOURCE_DETAILS
from .goals import DEFAULT_METHOD, NO_GOAL, method_of, once_had_method
from .inputs import ENCODER
from .presets import FIRST_GOAL, FORMER_DEFAULTS, FORMER_VALUES, PRESETS
from .problems import Problem
from .recipe import OPTIONS, Overrides, Recipe, parse_recipe, read_overrides, read_values
from .state import State, suits

# A recipe that this program wrote without naming a goal spells out at least these, set or not.
ALWAYS_WRITTEN = (
    "method",
    "model.id",
    "data.source",
    "hardware.gpu",
    "quantization.mode",
    "optimizer.learning_rate",
)


def open_recipe(text: str, overrides: Overrides) -> tuple[Recipe, Origin | None, list[Problem]]:
    """A recipe, notebook or script with overrides, which change it as they would change the form."""
    document, origin = parse_document(text), parse_origin(text)
    recipe, notices = parse_recipe(document, overrides)
    values, changes = read_values(document)[0], read_values(read_overrides(overrides))[0]
    if not (origin or "goal" in values or "goal" in changes):
        return recipe, None, notices
    state = state_of(values, origin).with_values(
        {key: changes[key] for key in ("goal", "method") if key in changes}
    )
    state = state.with_values({key: recipe.get(key) for key in changes if key not in ("goal", "method")})
    return state.recipe(), state.origin(), notices


def state_of(values: Mapping[str, object], origin: Origin | None = None, by_page: bool = False) -> State:
    """`values` is a recipe by dotted key. `by_page` says that it is a link of the first release.

    Raises RecipeError where a recipe that names no goal is invalid.
    """
    if "goal" in values:
        return State().with_values(values)
    recipe = parse_recipe({**FORMER_DEFAULTS, **values} if by_page else values)[0]
    if origin:
        return _split(recipe, origin["goal"] if origin["goal"] in PRESETS else NO_GOAL, origin["set"])
    generated = by_page or all(key in values for key in ALWAYS_WRITTEN)
    written = recipe.changes() if generated else {key: recipe.get(key) for key in OPTIONS if key in values}
    goal = _likely_goal(recipe, generated)
    own = set(written) - from_goal(goal, recipe)
    if goal in PRESETS:  # A default that stands where the goal has another value was chosen.
        own |= {key for key in PRESETS[goal].changes if key not in from_goal(goal, recipe)}
    unchosen = {key for key, value in FORMER_DEFAULTS.items() if recipe.get(key) == value}
    own -= unchosen if generated else unchosen - values.keys()
    if "data.source" in own:  # Columns belong to their data.
        own = (own - set(SOURCE_DETAILS)) | (written.keys() & set(SOURCE_DETAILS))
    return _split(recipe, goal, list(own))


def former_values(state: State) -> dict[str, object]:
    """What the second release gave this state, where today's is another value and the user set none."""
    former = dict(FORMER_DEFAULTS)
    if state.method == "classify":
        former["model.id"] = ENCODER
    key = "quantization.mode"
    if state.method == method_of(state.goal) and key in FORMER_VALUES.get(state.goal, {}):
        former[key] = FORMER_VALUES[state.goal][key]
    today, given = state.resolved(), {*state.values, *state.inherited}
    return {
        key: value
        for key, value in former.items()
        if key not in given and suits(key, state.method) and today[key] != value
    }


def from_goal(goal: str, recipe: Recipe) -> set[str]:
    """The keys at which the recipe has what the goal gives, or gave in an earlier release."""
    given = [*PRESETS[goal].changes.items(), *FORMER_VALUES.get(goal, {}).items()] if goal in PRESETS else []
    file_name = PureWindowsPath(recipe.data.source).name  # An example names its sample by a path.
    return {
        key for key, value in given if value == recipe.get(key) or (key, value) == ("data.source", file_name)
    }


def _likely_goal(recipe: Recipe, generated: bool) -> str:
    """Only for recipes that do not record their goal. One equal value, such as a rank, is chance."""
    defaults = Recipe(method=recipe.method)

    def evidence(goal: str) -> int:
        shared = [key for key in from_goal(goal, recipe) if recipe.get(key) != defaults.get(key)]
        telling = [key for key in shared if key == "data.source" or OPTIONS[key].multiline]
        return 2 * len(telling) + (len(shared) if generated or telling else 0)

    best = max((goal for goal in PRESETS if once_had_method(goal, recipe.method)), key=evidence, default=None)
    if best and evidence(best) >= 2:
        return best
    return FIRST_GOAL if recipe.method == DEFAULT_METHOD else NO_GOAL


def _split(recipe: Recipe, goal: str, own: list[str]) -> State:
    """The state that gives this very recipe, with those keys as the user's."""
    values = {key: recipe.get(key) for key in OPTIONS if key in own and key != "method"}
    state = State(goal=goal, method=recipe.method, values=values)
    today = state.recipe()
    given = (key for key in OPTIONS if key not in own and suits(key, recipe.method))
    inherited = {key: recipe.get(key) for key in given if recipe.get(key) != today.get(key)}
    return state.model_copy(update={"inherited": inherited})
