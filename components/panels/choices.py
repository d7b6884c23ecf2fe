"""What each `auto` became, and why."""

from markupsafe import Markup

from notebook_builder.plan.plan import Plan
from notebook_builder.recipe import OPTIONS

from .elements import note, table
from .problems import FIELD


def choices_panel(plan: Plan) -> Markup:
    if not plan.choices:
        return note("Nothing is left on auto.")
    chosen = (
        (FIELD.format(key, OPTIONS[key].label), _code(each.value) + " *" * each.provisional, each.reason)
        for key, each in plan.choices.items()
    )
    speedups = (
        (FIELD.format("training.speedups", name), _code(bool(each.value)), each.reason)
        for name, each in plan.speedups.items()
    )
    footnote = "* The notebook settles this once it has all the rows." if plan.provisional else ""
    return table(chosen, "Chosen for you") + note(footnote) + table(speedups, "Speed-ups")


def _code(value: object) -> Markup:
    return Markup("<code>{}</code>").format(("off", "on")[value] if isinstance(value, bool) else value)
