"""Choosing a goal or a method, setting values, and editing the YAML."""

from collections.abc import Collection, Mapping

from notebook_builder.recipe import OPTIONS
from notebook_builder.recipe.documents import parse_document
from notebook_builder.recipe.file_options import FILE_OPTIONS, HUB_PARTS, SOURCE_DETAILS
from notebook_builder.recipe.goals import method_of
from notebook_builder.recipe.opening import state_of
from notebook_builder.recipe.parsing import read_values
from notebook_builder.recipe.schema import suits
from notebook_builder.recipe.state import State

from ..values import DEFAULTS, FormValue, form_values, read_form_values
from .form_state import FormState, Outcome, Upload, labels


def edit(
    before: FormState,
    changes: Mapping[str, FormValue],
    unset: Collection[str] = (),
    uploads: Mapping[str, Upload] | None = None,
) -> Outcome:
    """Records `changes`, which may name the goal and the method, and leaves `unset` to those two again."""
    state = before.without(unset).with_values(changes)
    gone = [
        key
        for source, parts in HUB_PARTS.items()
        for key in parts
        if _source_changed(before, state, source) and key in state.values and key not in changes
    ]
    files = {key: upload for key in FILE_OPTIONS if (upload := _upload_named(before, state, key))}
    pending = {key: value for key, value in before.pending.items() if key not in changes}
    state = state.without(gone).model_copy(update={"files": files | dict(uploads or {}), "pending": pending})

    losses = [f"Your earlier upload {upload.name} is no longer used." for upload in _dropped(before, state)]
    if cleared := [key for key in (*unset, *gone) if key in before.values and key not in before.files]:
        losses.append(f"Cleared: {labels(cleared)}.")
    if (
        "goal" in changes
        and "method" not in changes
        and state.method != before.method != method_of(before.goal)
    ):
        losses.append(f"This goal trains with {state.method}, in place of {before.method}.")
    kept = _kept(before, state, changes)
    notes = (*losses, f"You set these yourself, so they stay: {labels(kept)}.") if kept else tuple(losses)
    return Outcome(state, notes, bool(losses), kept)


def _dropped(before: FormState, after: FormState) -> list[Upload]:
    """Those that no option took over, and that were not replaced by the same content."""
    moved = [upload for key, upload in after.files.items() if upload != before.files.get(key)]
    return [
        upload
        for key, upload in before.files.items()
        if upload.token and upload != after.files.get(key)
        if not any(other == upload or other.digest == upload.digest != "" for other in moved)
    ]


def _source_changed(before: FormState, after: FormState, key: str) -> bool:
    return before.values.get(key) != after.values.get(key)


def _upload_named(before: FormState, after: FormState, key: str) -> Upload | None:
    """The option's own upload comes first, since two may have one name."""
    uploads = filter(None, (before.files.get(key), *before.files.values()))
    return next((upload for upload in uploads if upload.name == after.values.get(key)), None)


def _kept(before: FormState, after: FormState, changes: Collection[str]) -> tuple[str, ...]:
    if (before.goal, before.method) == (after.goal, after.method):
        return ()
    old, new = (form_values(State(goal=each.goal, method=each.method).resolved()) for each in (before, after))

    def would_change(key: str) -> bool:
        option = OPTIONS[key]  # An auto that both methods share may still mean another value for each.
        return new[key] != old[key] or option.default_for(before.method) != option.default_for(after.method)

    earlier = (key for key in after.values if key not in changes and suits(key, after.method))
    return tuple(key for key in earlier if would_change(key) and after.values[key] != new[key])


def reset(state: FormState, keys: Collection[str]) -> Outcome:
    """Columns go with the data that they belong to."""
    details = [key for key in SOURCE_DETAILS if "data.source" in keys and key not in keys]
    return edit(state, {}, [*keys, *details])


def apply_fix(state: FormState, changes: Mapping[str, FormValue]) -> Outcome:
    """A fix that names another method is about the data at hand, so that data goes along."""
    if "method" not in changes:
        return edit(state, changes)
    shown = form_values(state.resolved())
    details = {key: shown[key] for key in SOURCE_DETAILS if shown[key] != DEFAULTS[key]}
    return edit(state, {"data.source": shown["data.source"], **details, **changes})


def edit_yaml(state: FormState, before: str, text: str) -> Outcome:
    """Takes only what differs from `before`, so a text that is out of date undoes nothing newer."""
    (old, _), (new, notices) = _lines(before), _lines(text)
    changes = {key: value for key, value in new.items() if old.get(key) != value}
    outcome = edit(state, changes, [key for key in old if key not in new])
    return outcome._replace(notes=(*notices, *outcome.notes))


def _lines(text: str) -> tuple[dict[str, FormValue], list[str]]:
    values, notices = read_values(parse_document(text))
    written = state_of(values)
    spelt_out = {key: value for key, value in written.inherited.items() if key in values}
    given = read_form_values({"method": written.method, **spelt_out, **written.values})
    if written.method_is_open:
        given["method"] = ""
    return {"goal": written.goal, **given}, list(map(str, notices))


def answer_consent(state: FormState, shown: Mapping[str, FormValue], accept: bool) -> Outcome:
    if shown != state.pending:
        return Outcome(state, ("Another recipe was opened meanwhile, so that answer was not used.",))
    if accept:
        return edit(state, shown)
    state = state.model_copy(update={"pending": {}})
    rewards = state.values.get("rewards.use")
    if "rewards.code" in shown and isinstance(rewards, list):  # Else the example function would stand in.
        return edit(state, {"rewards.use": [name for name in rewards if name != "custom"]})
    return Outcome(state)
