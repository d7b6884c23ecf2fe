"""The one rule: a goal gives only the values that the user did not set."""

from collections.abc import Mapping

from .file_options import SOURCE_DETAILS
from .methods import TopOptions
from .presets import GOAL_DEFAULTS, PRESETS
from .problems import RecipeError, quote

NO_GOAL = "none"
DEFAULT_METHOD: str = TopOptions.options()["method"].default


def read_goal(name: object) -> str:
    goal = str(name or NO_GOAL).strip().lower()
    if goal != NO_GOAL and goal not in PRESETS:
        message = f"{quote(name)} will not do: use one of {', '.join([*PRESETS, NO_GOAL])}."
        raise RecipeError.about("goal", message, code="unknown_goal")
    return goal


def method_of(goal: str) -> str:
    return str(PRESETS[goal].changes.get("method", DEFAULT_METHOD)) if goal in PRESETS else DEFAULT_METHOD


def serves_goal(method: str, goal: str) -> bool:
    return goal in PRESETS and method in (method_of(goal), *PRESETS[goal].other_methods)


def with_goal(goal: str, own: Mapping[str, object]) -> dict[str, object]:
    """The user's own values, by dotted key, over those of the goal."""
    method = str(own.get("method") or method_of(goal)).strip().lower()
    # A goal's model, data and learning rate were chosen for its method, and suit no other.
    offered = dict(PRESETS[goal].changes) if serves_goal(method, goal) else {}
    if offered and own.get("method") and method in PRESETS[goal].other_methods:
        offered["model.id"] = PRESETS[goal].other_methods[method]
    if "data.source" in own and own["data.source"] != offered.get("data.source"):
        offered = {key: value for key, value in offered.items() if key not in SOURCE_DETAILS}
    return {**GOAL_DEFAULTS, **offered, **own, "method": own.get("method") or method}
