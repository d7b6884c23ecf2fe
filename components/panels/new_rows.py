"""The rows that the trained model is to answer, where the user gave any."""

from markupsafe import Markup

from lora_kit.io.types import Message
from lora_kit.media.store import with_names
from notebook_builder.data.records import count_of
from notebook_builder.plan.plan import Plan

from .data import FIRST_ROWS


def new_rows_panel(plan: Plan) -> Markup:
    selection = plan.data.selection
    if not selection.new_rows:
        return Markup()
    first = [row["note"] or _asked(row["messages"][-1])[:300] for row in selection.new_rows[:FIRST_ROWS]]
    return Markup('<h3>Rows to answer: {}</h3><p class="quiet">{}</p><ol>{}</ol>').format(
        selection.new_rows_name,
        count_of(len(selection.new_rows), "row"),
        Markup().join(map(Markup("<li>{}</li>").format, first)),
    )


def _asked(message: Message) -> str:
    return (
        with_names(message["content"], {"messages": [message]})
        if "media" in message
        else str(message["content"])
    )
