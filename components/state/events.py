"""What the page's script reports that the user did, and what it is told in return."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from notebook_builder.recipe import OPTIONS, RecipeError
from notebook_builder.recipe.destinations import destinations
from notebook_builder.recipe.file_options import FILE_OPTIONS
from notebook_builder.recipe.goals import serves_goal
from notebook_builder.recipe.migrate import SavedForm

from ..panels.recipe import state_yaml
from ..panels.settings import consent_panel, differences_panel
from ..showing import form_views
from ..values import FormValue, in_words
from .editing import answer_consent, apply_fix, edit, edit_yaml, reset
from .files import bring_file, change_documents
from .form_state import FormState, Outcome
from .opening import link_of, open_link, restore

COMPARING_REWARDS = ("rewards.exact_match_weight", "rewards.final_number_weight")


class Values(BaseModel):
    """`set` is typing, or a click on a goal or a method. `accept` and `decline` hold what the user was shown."""

    kind: Literal["set", "fix", "accept", "decline"]
    values: dict[str, FormValue]


class Reset(BaseModel):
    kind: Literal["reset"]
    keys: list[str]


class Yaml(BaseModel):
    kind: Literal["yaml"]
    before: str
    text: str


class Link(BaseModel):
    kind: Literal["link"]
    text: str


class File(BaseModel):
    kind: Literal["file"]
    key: str | None = None
    name: str
    token: str
    several: bool = False  # It is a zip that was made of several files, or of a folder.
    adds: bool = False  # To the documents that are trained on.


class Without(BaseModel):
    """One of the documents that are trained on is taken out."""

    kind: Literal["without"]
    name: str


class Saved(BaseModel):
    """The form was kept in the browser by an earlier release."""

    kind: Literal["saved"]
    form: SavedForm


Event = Annotated[Values | Reset | Yaml | Link | File | Without | Saved, Field(discriminator="kind")]


def apply_event(state: FormState, event: Event | None, path: Path | None, held: Path | None) -> Outcome:
    """`path` is where a File was stored, and `held` the upload that is trained on.

    Raises RecipeError for what cannot be read, and then nothing changes.
    """
    match event:
        case Values(kind="accept" | "decline"):
            return answer_consent(state, event.values, event.kind == "accept")
        case Values():
            values = {key: value for key, value in event.values.items() if key in OPTIONS or key == "goal"}
            return apply_fix(state, values) if event.kind == "fix" else edit(state, values)
        case Reset():
            return reset(state, event.keys)
        case Yaml():
            return edit_yaml(state, event.before, event.text)
        case Link():
            return open_link(state, event.text)
        case File(adds=True):
            return change_documents(state, _found(held), added=_found(path))
        case File():
            made_of = "a zip of the files that you gave" if event.several else ""
            return bring_file(state, event.key if event.key in FILE_OPTIONS else None, _found(path), made_of)
        case Without():
            return change_documents(state, _found(held), removed=event.name)
        case Saved():
            return restore(state, event.form)
    return Outcome(state)


def _found(upload: Path | None) -> Path:
    if not upload:
        message = "The upload is no longer here. Choose the file again."
        raise RecipeError.about("", message, code="missing_upload")
    return upload


def answer_event(
    state: FormState, event: Event | None, path: Path | None, held: Path | None = None
) -> dict[str, object]:
    """The new state, and all that the form shows of it. None of it needs a valid recipe or the Hub."""
    state, notes, undo, kept = apply_event(state, event, path, held)
    form = state.form()
    views = form_views(form, any(upload.read_with for upload in state.files.values()))
    return {
        "state": state.model_dump(mode="json"),
        "form": form,
        "views": views,
        "panels": {"consent": consent_panel(state.pending), "differences": differences_panel(state)},
        "needsReference": not views.keys().isdisjoint(COMPARING_REWARDS),
        "goal": state.goal if serves_goal(state.method, state.goal) else None,
        "yaml": state_yaml(state),
        "link": link_of(state),
        "notes": notes,
        "undo": undo,
        "kept": kept,
        "pending": [(key, OPTIONS[key].label, in_words(value)) for key, value in state.pending.items()],
        "destinations": _destinations_if_accepted(state),
    }


def _destinations_if_accepted(state: FormState) -> list[str]:
    try:
        return destinations(state.with_values(state.pending).recipe()) if state.pending else []
    except RecipeError:  # The dialog still shows each value.
        return []
