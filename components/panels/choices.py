"""What each `auto` became, and why."""

from markupsafe import Markup

from notebook_builder.plan.plan import Plan
from notebook_builder.recipe import OPTIONS

from .problems import FIELD


def choices_panel(plan: Plan) -> Markup:
    if not plan.choices:
        return Markup('<p class="quiet">Nothing is left on auto.</p>')
    rows = Markup().join(
        Markup("<tr><th>{}</th><td><code>{}</code>{}</td><td>{}</td></tr>").format(
            FIELD.format(key, OPTIONS[key].label),
            ("off", "on")[choice.value] if isinstance(choice.value, bool) else choice.value,
            " *" if choice.provisional else "",
            choice.reason,
        )
        for key, choice in plan.choices.items()
    )
    note = "* The notebook settles this once it has all the rows." if plan.provisional else ""
    table = Markup('<h3>Chosen for you</h3><table>{}</table><p class="quiet">{}</p>').format(rows, note)
    return table + _speedups(plan)


def _speedups(plan: Plan) -> Markup:
    rows = Markup().join(
        Markup("<tr><th>{}</th><td><code>{}</code></td><td>{}</td></tr>").format(
            FIELD.format("training.speedups", name), "on" if choice.value else "off", choice.reason
        )
        for name, choice in plan.speedups.items()
    )
    return rows and Markup("<h3>Speed-ups</h3><table>{}</table>").format(rows)
