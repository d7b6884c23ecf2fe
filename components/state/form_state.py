"""The State as the page holds it: with its uploads, and the values that wait for consent."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from pydantic import BaseModel, field_validator

from notebook_builder.recipe import OPTIONS, Fix, Problem, Recipe
from notebook_builder.recipe.file_options import FILE_OPTIONS, SOURCE_DETAILS
from notebook_builder.recipe.presets import FIRST_GOAL
from notebook_builder.recipe.problems import quote
from notebook_builder.recipe.state import State

from ..values import DEFAULTS, FormValue


class Upload(BaseModel):
    name: str
    token: str = ""  # Empty while the page waits for the file.
    digest: str = ""  # The SHA-256 of its content.
    second_file: str = ""  # The name of the download that holds a reopened notebook's rows.
    read_with: dict[str, str] = {}  # For a notebook's rows: the options that they were made with.


class FormState(State):
    goal: str = FIRST_GOAL
    values: Mapping[str, FormValue] = {}
    inherited: Mapping[str, FormValue] = {}
    files: Mapping[str, Upload] = {}  # By the option that names each.
    pending: Mapping[str, FormValue] = {}  # From a link or a file, and in no recipe until they are accepted.

    @field_validator("values", "inherited", "pending")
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

    def stale_rows(self, recipe: Recipe) -> Iterator[Problem]:
        """An option that says how to read a file cannot change the rows that a notebook brought."""
        for file_key, upload in self.files.items():
            for key, then in upload.read_with.items():
                chosen = file_key == "data.source" or key in self.values
                if key in OPTIONS and chosen and str(recipe.get(key)) != then:
                    message = (
                        f"The rows of {quote(upload.name)} came with a notebook, and were read with "
                        f"{quote(then)}. Upload the original file to read it in another way."
                    )
                    yield Problem(
                        "error", key, message, (Fix("Set it back", {key: then}),), code="rows_already_read"
                    )


class Outcome(NamedTuple):
    state: FormState
    notes: tuple[str, ...] = ()
    undo: bool = False  # Something of the user's was replaced, as the notes say.
    kept: tuple[str, ...] = ()  # The user's values that stand where the new goal or method has others.


def labels(keys: Iterable[str]) -> str:
    return ", ".join(OPTIONS[key].label for key in keys)
