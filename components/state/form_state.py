"""The State as the page holds it: with its uploads, and the values that wait for consent."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pydantic import BaseModel, field_validator

from notebook_builder.recipe import OPTIONS
from notebook_builder.recipe.file_options import FILE_OPTIONS, SOURCE_DETAILS
from notebook_builder.recipe.presets import FIRST_GOAL
from notebook_builder.recipe.state import State

from ..showing import options_in_effect
from ..values import DEFAULTS, FormValue, form_values


class Upload(BaseModel):
    name: str
    token: str = ""  # Empty while the page waits for the file.
    digest: str = ""  # The SHA-256 of its content.
    second_file: str = ""  # The name of the download that holds a reopened notebook's rows.
    read_with: dict[str, str] = {}  # For a notebook's rows: the options that they were made with.
    made_of: str = ""  # What it is, where the user has no file of its name.
    is_review: bool = False  # It is trained on for want of the notebook that it corrects.


class Aside(BaseModel):
    """What went with a name that was typed over. It comes back with that name."""

    name: str
    upload: Upload | None = None
    values: dict[str, FormValue] = {}


class FormState(State):
    goal: str = FIRST_GOAL
    values: Mapping[str, FormValue] = {}
    inherited: Mapping[str, FormValue] = {}
    files: Mapping[str, Upload] = {}  # By the option that names each.
    pending: Mapping[str, FormValue] = {}  # From a link or a file, and in no recipe until they are accepted.
    aside: Mapping[str, Aside] = {}  # By the option that named each.
    goal_is_open: bool = True  # Until the user chooses a goal or a method, their file does.
    picked: Mapping[str, FormValue] = {}  # Those of `values` that the page set for the training file.

    @field_validator("values", "inherited", "pending", "picked")
    @classmethod
    def _only_options(cls, values: Mapping[str, FormValue]) -> Mapping[str, FormValue]:
        return {key: value for key, value in values.items() if key in OPTIONS}

    @field_validator("files")
    @classmethod
    def _only_file_options(cls, files: Mapping[str, Upload]) -> Mapping[str, Upload]:
        return {key: upload for key, upload in files.items() if key in FILE_OPTIONS}

    def document(self) -> dict[str, object]:
        document = super().document()
        if "data.source" not in self.files:
            return document
        # Spelt out, since an upload with the name of the goal's sample must not get the sample's columns.
        goals = State(
            goal=self.goal, method=self.method, values={"data.source": self.files["data.source"].name}
        )
        offered = goals.resolved()
        return {key: DEFAULTS[key] for key in SOURCE_DETAILS if offered[key] != DEFAULTS[key]} | document

    def form(self) -> dict[str, FormValue]:
        return form_values(self.resolved())

    def differences(self) -> dict[str, FormValue]:
        """The values that the goal and the method would not give for this data, whoever set them."""
        source = {key: value for key, value in self.values.items() if key == "data.source"}
        plain = State(goal=self.goal, method=self.method, holds_method=self.holds_method, values=source)
        usual = form_values(plain.resolved())
        if "data.source" in self.files:
            usual |= {key: DEFAULTS[key] for key in SOURCE_DETAILS}
        else:
            usual["data.source"] = str(plain.without(source).resolved()["data.source"])
        form = self.form()
        return {
            key: form[key]
            for key in options_in_effect(form)
            if form[key] not in (usual[key], self.picked.get(key)) and key not in self.files
        }


class Outcome(NamedTuple):
    state: FormState
    notes: tuple[str, ...] = ()
    undo: bool = False  # Something of the user's was replaced, as the notes say.
    kept: tuple[str, ...] = ()  # The user's values that differ from those of the new goal or method.


def labels(keys: Iterable[str]) -> str:
    return ", ".join(OPTIONS[key].label for key in keys)
