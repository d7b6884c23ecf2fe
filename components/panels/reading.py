"""What the model will learn from the user's data, and the other ways to read that data."""

from collections.abc import Sequence

from markupsafe import Markup

from notebook_builder.plan.plan import Plan
from notebook_builder.recipe.goals import serves_goal
from notebook_builder.recipe.presets import PRESETS, SAMPLES
from notebook_builder.suggest.lessons import LAYOUTS, lesson_of
from notebook_builder.suggest.readings import Reading

from ..advice import is_in_use, reading_fix
from ..state.form_state import FormState
from .elements import note
from .problems import fix_buttons

MAX_OTHERS = 3


def reading_panel(plan: Plan, state: FormState, readings: Sequence[Reading]) -> Markup:
    """Until there is such data, the layout that the goal wants."""
    title = PRESETS[state.goal].title if serves_goal(state.method, state.goal) else ""
    lesson = lesson_of(plan.data.selection.train)
    is_own = "data.source" in state.values and state.values["data.source"] not in SAMPLES
    if state.goal_is_open and "data.source" not in state.values:
        return note(
            "A spreadsheet, documents, or a zip of images or clips. The page picks the goal that suits it."
        )
    if not (lesson and (is_own or "data.source" in state.files)):
        return note(f"{title} wants {LAYOUTS[state.goal]}.") if title else Markup()
    sentence = Markup("<p><strong>{}:</strong> the model learns {}.</p>").format(
        title or state.method, lesson
    )
    others = [reading_fix(plan, state, each) for each in readings if not is_in_use(plan, state, each)]
    if not others:
        return sentence
    return sentence + Markup('<div><span class="quiet">Or use it for</span> {}</div>').format(
        fix_buttons(others[:MAX_OTHERS])
    )
