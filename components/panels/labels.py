"""How many rows each label has."""

from markupsafe import Markup

from notebook_builder.data.records import count_of
from notebook_builder.plan.plan import Plan

MAX_SHOWN = 12


def labels_panel(plan: Plan) -> Markup:
    """Of many labels, the commonest and the rarest are shown."""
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
    return Markup('<p class="quiet" id="labels">{}: {}</p>').format(heading, Markup(" · ").join(parts))
