"""The one rule: a goal gives only the values that the user did not set."""

from collections.abc import Mapping

from .file_options import SOURCE_DETAILS
from .methods import TopOptions
from .presets import FORMER_VALUES, GOAL_DEFAULTS, PRESETS
from .problems import RecipeError, quote

NO_GOAL = "none"
DEFAULT_METHOD: str = TopOptions.options()["method"].default


def read_goal(name: object) -> str:
    goal = str(name or NO_GOAL).strip().lower()
    if goal != NO_GOAL and goal not in PRESETS:
        message = f"{quote(name)} will not do: use one of {', '.join([*PRESETS, NO_GOAL])}."
        raise RecipeError.about("goal", message)
    return goal


def method_of(goal: str) -> str:
    return PRESETS[goal].changes.get("method", DEFAULT_METHOD) if goal in PRESETS else DEFAULT_METHOD


def once_had_method(goal: str, method: str) -> bool:
    """Today, or in an earlier release."""
    return goal in PRESETS and method in (method_of(goal), FORMER_VALUES.get(goal, {}).get("method"))


def with_goal(goal: str, own: Mapping[str, object]) -> dict[str, object]:
    """The user's own values, by dotted key, over those of the goal."""
    method = str(own.get("method") or method_of(goal)).strip().lower()
    # A goal's model, data and learning rate were chosen for its method, and suit no other.
    offered = dict(PRESETS[goal].changes) if once_had_method(goal, method) else {}
    if offered and method != method_of(goal):  # Its earlier method goes with its earlier model.
        offered["model.id"] = FORMER_VALUES[goal]["model.id"]
    if "data.source" in own and own["data.source"] != offered.get("data.source"):
        offered = {key: value for key, value in offered.items() if key not in SOURCE_DETAILS}
    return {**GOAL_DEFAULTS, **offered, **own, "method": own.get("method") or method}
