"""Choosing a goal or a method, setting values, and editing the YAML."""

import re
from collections.abc import Collection, Mapping

from notebook_builder.recipe import OPTIONS
from notebook_builder.recipe.documents import parse_document
from notebook_builder.recipe.file_options import FILE_OPTIONS, HUB_PARTS, READING_KEYS, SOURCE_DETAILS
from notebook_builder.recipe.goals import method_of
from notebook_builder.recipe.opening import state_of
from notebook_builder.recipe.parsing import read_values

from ..values import FormValue, read_form_values
from .form_state import Aside, FormState, Outcome, Upload, labels


def edit(
    before: FormState,
    changes: Mapping[str, FormValue],
    unset: Collection[str] = (),
    uploads: Mapping[str, Upload] | None = None,
) -> Outcome:
    """Records `changes`, which may name the goal and the method, and leaves `unset` to those two again."""
    state = before.without(unset).with_values(changes)
    files = {key: upload for key in FILE_OPTIONS if (upload := _upload_named(before, state, key))}
    update = {
        "files": files | dict(uploads or {}),
        "pending": {key: value for key, value in before.pending.items() if key not in changes},
        "goal_is_open": before.goal_is_open and not {"goal", "method"} & changes.keys(),
    }
    state, back = _follow_sources(before, state.model_copy(update=update), changes)

    losses = [f"Your earlier upload {upload.name} is no longer used." for upload in _dropped(before, state)]
    gone = [key for key in before.values if key not in (*state.values, *before.files, *before.picked)]
    if gone:
        losses.append(f"Cleared: {labels(gone)}.")
    if (
        "goal" in changes
        and "method" not in changes
        and state.method != before.method != method_of(before.goal)
    ):
        losses.append(f"This goal trains with {state.method}, in place of {before.method}.")
    kept = _kept(before, state, changes)
    notes = [*losses, *(f"{name} is in use again." for name in back)]
    if kept:
        notes.append(f"These stay, and differ from what this goal gives: {labels(kept)}.")
    return Outcome(state, tuple(notes), bool(losses), kept)


def _follow_sources(
    before: FormState, state: FormState, changes: Collection[str]
) -> tuple[FormState, list[str]]:
    """What belongs to one source leaves with it, and returns with it. Also gives the names that returned."""
    aside, files, back = dict(before.aside), dict(state.files), []
    for key in FILE_OPTIONS:
        name, upload = before.values.get(key), before.files.get(key)
        is_awaited = upload and not upload.token
        if name == state.values.get(key) and (is_awaited or upload == files.get(key)):
            continue
        picked = before.picked if key == "data.source" else ()
        own = [part for part in (*HUB_PARTS.get(key, ()), *picked) if part in before.values]
        left = {part: before.values[part] for part in own if part not in changes}
        lent = [part for part in SOURCE_DETAILS if key == "data.source" and part in state.inherited]
        state = state.without([*left, *lent])
        if key in files or key not in changes:  # Not typed: another file came, or this one was removed.
            aside.pop(key, None)
        elif key in aside and aside[key].name == state.values[key]:
            earlier = aside.pop(key)
            files |= {key: earlier.upload} if earlier.upload else {}
            state = state.with_values(
                {part: earlier.values[part] for part in earlier.values.keys() & OPTIONS}
            )
            back.append(earlier.name)
        elif name and (upload or left):
            aside[key] = Aside(name=str(name), upload=upload, values=left)
    still = {key: value for key, value in before.picked.items() if state.values.get(key) == value}
    return state.model_copy(update={"aside": aside, "files": files, "picked": still}), back


def _dropped(before: FormState, after: FormState) -> list[Upload]:
    """Those that no option took over, and that were not replaced by the same content."""
    moved = [upload for key, upload in after.files.items() if upload != before.files.get(key)]
    return [
        upload
        for key, upload in before.files.items()
        if upload.token and upload != after.files.get(key)
        if not any(other == upload or other.digest == upload.digest != "" for other in moved)
    ]


def _upload_named(before: FormState, after: FormState, key: str) -> Upload | None:
    """The option's own upload comes first, since two may have one name."""
    uploads = filter(None, (before.files.get(key), *before.files.values()))
    return next((upload for upload in uploads if upload.name == after.values.get(key)), None)


def _kept(before: FormState, after: FormState, changes: Collection[str]) -> tuple[str, ...]:
    if (before.goal, before.method) == (after.goal, after.method):
        return ()
    # An upload's columns belong to it, whatever the goal.
    of_upload = SOURCE_DETAILS if "data.source" in after.files else ()
    return tuple(key for key in after.differences() if key not in (*changes, *of_upload))


def reset(state: FormState, keys: Collection[str]) -> Outcome:
    """Columns go with the data that they belong to."""
    details = [key for key in SOURCE_DETAILS if "data.source" in keys and key not in keys]
    return edit(state, {"method": ""} if "method" in keys else {}, [*keys, *details])


def apply_fix(before: FormState, changes: Mapping[str, FormValue]) -> Outcome:
    """Only what a fix really changes becomes the user's, so that the next goal is not bound by the rest."""
    shown, outcome = before.form(), edit(before, changes)
    wanted = dict(changes)
    if "method" in changes and not {"goal", "data.source"} & changes.keys():  # It is about the data at hand.
        wanted = {key: shown[key] for key in ("data.source", *SOURCE_DETAILS)} | wanted
    state = outcome.state
    for key, value in wanted.items():
        if key not in OPTIONS or key == "method" or key in state.files:
            continue
        is_new = value != shown[key]
        if not is_new and key in before.values:
            continue
        given = state.without([key])
        if given.form()[key] == value:
            state = given
        elif not is_new:
            state = given.model_copy(update={"inherited": {**given.inherited, key: value}})
    if "goal" not in changes:
        return outcome._replace(state=state, notes=outcome.notes[: -1 if outcome.kept else None], kept=())
    picked = {key: state.values[key] for key in READING_KEYS if key in changes and key in state.values}
    return outcome._replace(state=state.model_copy(update={"picked": {**state.picked, **picked}}))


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
    if re.search(r"(?m)^goal:\s*$", text):  # Emptied, to type another.
        return given, list(map(str, notices))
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
