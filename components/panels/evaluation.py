"""The evaluation data, where the user gave any."""

from markupsafe import Markup

from notebook_builder.data.records import count_of
from notebook_builder.plan.plan import Plan

from .data import FIRST_ROWS, rows_table


def evaluation_panel(plan: Plan) -> Markup:
    source = plan.data.selection.evaluation
    if not source:
        return Markup()
    facts = [
        f"split {source.split}" if source.split else "",
        count_of(source.total, "row") if source.total else "",
        f"{source.dropped:,} left out" if source.dropped else "",
    ]
    heading = Markup('<h3>Evaluation data: {}</h3><p class="quiet">{}</p>')
    table = rows_table(source.numbers[:FIRST_ROWS], source.rows)
    return heading.format(source.name, " · ".join(filter(None, facts))) + table
