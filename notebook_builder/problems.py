"""How the checks of the catalog, the plan and the tasks write a problem, and the fixes that many offer."""

from collections.abc import Sequence

from .recipe import OPTIONS, Fix, Problem

# The code of a task's refusal of an option. The planner then leaves out other problems with that option.
UNSUPPORTED = "unsupported_by_task"
LOCAL_FOLDER = "This is a folder, so the notebook runs only where that folder is."


def error(code: str, key: str, message: str, *fixes: Fix, rows: Sequence[int] = ()) -> Problem:
    return Problem("error", key, message, fixes, code=code, rows=rows)


def warning(code: str, key: str, message: str, *fixes: Fix, rows: Sequence[int] = ()) -> Problem:
    return Problem("warning", key, message, fixes, code=code, rows=rows)


def notice(code: str, key: str, message: str, *fixes: Fix, rows: Sequence[int] = ()) -> Problem:
    return Problem("notice", key, message, fixes, code=code, rows=rows)


def reset(key: str, by_name: bool = False) -> Fix:
    """Back to the default. `by_name` names the option, for a problem that involves several."""
    option = OPTIONS[key]
    if not option.default and option.kind in (str, tuple, dict):
        label = f"Clear {option.label}"
    elif by_name:
        label = f"Set {option.label} back to {str(option.default).lower()}"
    else:
        label = f"Set it to {', '.join(option.default) if option.kind is tuple else option.default}"
    return Fix(label, {key: option.default})


def use_model(model_id: str | None) -> tuple[Fix, ...]:
    return (Fix(f"Use {model_id}", {"model.id": model_id, "model.revision": "main"}),) if model_id else ()
