"""Opening a link, a recipe or an earlier build or form in place of the form, and making a link."""

import json
from collections.abc import Iterable, Mapping
from urllib.parse import quote, unquote

from notebook_builder.recipe import OPTIONS, RecipeError
from notebook_builder.recipe.file_options import FILE_OPTIONS
from notebook_builder.recipe.migrate import RELEASE, SavedForm, former_values, release_of_link
from notebook_builder.recipe.opening import state_of
from notebook_builder.recipe.presets import GOAL_DEFAULTS
from notebook_builder.recipe.state import State

from ..values import DEFAULTS, form_values, read_form_values
from .documents import read_bounded
from .form_state import FormState, Outcome, Upload


def open_state(
    before: FormState, opened: State, files: Mapping[str, Upload], notes: Iterable[str]
) -> Outcome:
    """Whatever could run code or send data away waits for consent, whoever the file says has set it."""
    method = read_form_values({"method": opened.method})["method"]
    values, inherited = read_form_values(opened.values), read_form_values(opened.inherited)
    pending = {
        key: value
        for key, value in (inherited | values).items()
        if OPTIONS[key].needs_consent and value not in (DEFAULTS[key], GOAL_DEFAULTS.get(key))
    }
    state = FormState(
        goal=opened.goal,
        method=str(method),
        holds_method=opened.holds_method,
        values=values | {key: upload.name for key, upload in files.items()},
        inherited=inherited,
        files=files,
        pending=pending,
        goal_is_open=False,
    )
    return Outcome(state.without(pending), tuple(notes), undo=before != FormState())


def link_of(state: FormState) -> str:
    """What follows `#recipe=`. Of an upload it holds the name and the digest, which open nothing."""
    document: dict[str, object] = {
        **state.heading(),
        **state.inherited,
        **state.values,
        "release": RELEASE,
    }
    if state.files:
        document["uploads"] = {key: upload.digest for key, upload in state.files.items()}
    return quote(json.dumps(document, ensure_ascii=False, separators=(",", ":")), safe="")


def open_link(before: FormState, link: str) -> Outcome:
    if not link.strip():
        message = "This link is empty: nothing follows #recipe=. Ask for it again."
        raise RecipeError.about("", message, code="empty_link")
    text, digests, release = _read_link(unquote(link))
    values, notices = read_bounded(text)
    opened = state_of(values, release=release)
    at_hand = {upload.digest: upload for upload in before.files.values() if upload.digest}
    files = {
        key: at_hand.get(str(digests[key])) or Upload(name=str(opened.values[key]), digest=str(digests[key]))
        for key in FILE_OPTIONS
        if key in digests and key in opened.values
    }
    return open_state(before, opened, files, ["Opened the link's recipe.", *map(str, notices)])


def _read_link(text: str) -> tuple[str, dict[str, object], int]:
    """The recipe, the uploads' digests, and the release that made it. One written by hand may hold YAML."""
    try:
        document = json.loads(text)
    except (RecursionError, ValueError):
        if text.startswith(("%", "{%", '{"')) or text == "{":
            message = "This link is cut off or damaged. Copy the whole of it."
            raise RecipeError.about("", message, code="cut_off_link") from None
        document = None
    if not isinstance(document, dict):
        return text, {}, RELEASE
    release, digests = release_of_link(document), document.pop("uploads", {})
    document.pop("release", None)
    return json.dumps(document), digests if isinstance(digests, dict) else {}, release


def restore(state: FormState, saved: SavedForm) -> Outcome:
    """Release 2 kept `state` itself. One in which nothing was chosen takes today's defaults."""
    notes: list[str] = []
    if saved.version == 1:
        choices, notes = saved.choices()
        names = {key: str(choices.get(key)) for key in FILE_OPTIONS}
        files = {
            k: Upload(name=name, token=saved.files[name]) for k, name in names.items() if name in saved.files
        }
        state = FormState(files=files, pending=saved.pending).with_values(choices).inheriting(saved.shown())
    elif state != FormState():
        state = state.inheriting(former_values(saved.version, state.goal, state.method))
    update = {"inherited": form_values(state.inherited), "goal_is_open": state == FormState()}
    return Outcome(state.model_copy(update=update), tuple(notes))
