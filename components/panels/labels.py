"""How many rows each label has."""

from markupsafe import Markup

from notebook_builder.data.records import count_of
from notebook_builder.plan.plan import Plan

from .elements import note

MAX_SHOWN = 12


def labels_panel(plan: Plan) -> Markup:
    """Of many labels, the most and the least frequent are shown."""
    counts = list(plan.workload.labels.items())
    if not counts:
        return Markup()
    parts = [Markup("<code>{}</code>&nbsp;{:,}").format(label[:60], count) for label, count in counts]
    if len(parts) > MAX_SHOWN:
        parts[MAX_SHOWN // 2 : -MAX_SHOWN // 2] = [
            Markup("and {:,} more, down to").format(len(parts) - MAX_SHOWN)
        ]
    seen = "" if plan.data.selection.train.kind == "file" else " in the first rows"
    heading = count_of(len(counts), "label") + seen
    return note(f"{heading}: " + Markup(" · ").join(parts))
