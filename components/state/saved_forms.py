"""The form as earlier releases kept it in the browser."""

from pydantic import BaseModel, field_validator

from notebook_builder.recipe import OPTIONS
from notebook_builder.recipe.file_options import FILE_OPTIONS, SOURCE_DETAILS
from notebook_builder.recipe.goals import DEFAULT_METHOD, NO_GOAL, once_had_method
from notebook_builder.recipe.opening import former_values
from notebook_builder.recipe.presets import FORMER_DEFAULTS, FORMER_VALUES, PRESETS
from notebook_builder.recipe.state import suits

from ..values import FormValue, form_value, form_values
from .form_state import FormState, Outcome, Upload


class SavedValues(BaseModel):
    values: dict[str, FormValue] = {}  # Those that differed from the method's defaults.
    goal: str | None = None

    @field_validator("values", mode="before")
    @classmethod
    def _without_emptied_dropdowns(cls, values: object) -> object:
        if not isinstance(values, dict):
            return values
        return {key: value for key, value in values.items() if value is not None}

    def goals_values(self) -> dict[str, FormValue]:
        if self.goal not in PRESETS:
            return {}
        return form_values({**PRESETS[self.goal].changes, **FORMER_VALUES.get(self.goal, {})})

    def own(self, uploads: dict[str, str]) -> dict[str, FormValue]:
        goals, source = self.goals_values(), self.values.get("data.source")
        if source and (source != goals.get("data.source") or str(source) in uploads):
            goals = {
                key: value for key, value in goals.items() if key not in ("data.source", *SOURCE_DETAILS)
            }
        return {
            key: value
            for key, value in self.values.items()
            if key in OPTIONS and key != "method" and value != goals.get(key)
        }


class SavedForm(SavedValues):
    files: dict[str, str] = {}  # Tokens by name.
    pending: dict[str, FormValue] = {}
    aside: dict[str, SavedValues] = {}  # What the user had under each other method.


def upgrade(state: FormState) -> Outcome:
    """The second release kept the state itself. One in which nothing was chosen takes today's defaults."""
    if state == FormState():
        return Outcome(state)
    inherited = {**form_values(former_values(state)), **state.inherited}
    return Outcome(state.model_copy(update={"inherited": inherited}))


def restore(saved: SavedForm) -> Outcome:
    method, values = str(saved.values.get("method", DEFAULT_METHOD)), saved.own(saved.files)
    goal = saved.goal if saved.goal and once_had_method(saved.goal, method) else NO_GOAL
    notes = []
    for other, aside in saved.aside.items():
        for key, value in aside.own(saved.files).items():
            if other != method and not suits(key, method):
                values.setdefault(key, value)
            if other != method and values.get(key) != value:
                notes.append(
                    f"All methods now share one form. For {other} you had {OPTIONS[key].label}: {value}."
                )
    names = {key: str(values.get(key)) for key in FILE_OPTIONS}
    files = {
        key: Upload(name=name, token=saved.files[name]) for key, name in names.items() if name in saved.files
    }
    state = FormState(goal=goal, method=method, values=values, files=files, pending=saved.pending)

    defaults = {key: form_value(option, option.default_for(method)) for key, option in OPTIONS.items()}
    defaults |= form_values({key: value for key, value in FORMER_DEFAULTS.items() if suits(key, method)})
    today = form_values(state.resolved())
    differing = {
        key: value for key, value in (defaults | saved.values).items() if today.get(key, value) != value
    }
    return Outcome(state.model_copy(update={"inherited": differing}), tuple(notes))
