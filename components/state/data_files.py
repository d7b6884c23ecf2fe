"""Taking an upload as the data of one option."""

import hashlib
from pathlib import Path

from lora_kit.io.options import FileOptions
from lora_kit.io.table import FileError
from notebook_builder.data.coming_back import with_more_places
from notebook_builder.data.more_rows import EARLIER, MORE
from notebook_builder.data.packed import holds_packed_rows, read_parts, read_unzipped
from notebook_builder.recipe import OPTIONS
from notebook_builder.recipe.file_options import FILE_OPTIONS, READING_KEYS
from notebook_builder.suggest.readings import readings_of

from ..server.uploads import safe_name
from .carried import reading_of
from .editing import apply_fix, edit
from .form_state import FormState, Outcome, Upload


def take_data(state: FormState, key: str, path: Path, made_of: str = "") -> Outcome:
    packed, notes = holds_packed_rows(path), []
    upload = Upload(name=path.name, token=path.parent.name, digest=digest_of(path, packed), made_of=made_of)
    waiting = {
        other: each for other, each in state.files.items() if each.digest == upload.digest and not each.token
    }
    if packed:
        read_with = next((each.read_with for each in waiting.values()), None)
        upload.read_with = read_with or reading_of(state)
    keys = list(waiting or [key])
    others = (each for other, each in state.files.items() if other not in keys and each.token)
    if any(each.name == upload.name and each.digest != upload.digest for each in others):
        # The recipe names its files, so train/data.csv and test/data.csv need two names.
        upload.made_of = f"the {upload.name} that you gave as {OPTIONS[keys[0]].label}"
        upload.name = path.rename(path.with_name(safe_name(f"{FILE_OPTIONS[keys[0]].part}-{path.name}"))).name
    uploads = dict.fromkeys(keys, upload)
    changes: dict[str, str | bool] = dict.fromkeys(uploads, upload.name)
    awaited = state.files.get(key)
    if (
        not waiting
        and awaited
        and not awaited.token
        and awaited.digest
        and (packed or not awaited.second_file)
    ):
        notes.append(f"The content of {upload.name} is not that which this recipe was made with.")
    notes += [
        f"{upload.name} takes the place of {state.values[other]}."
        for other in uploads
        if state.values.get(other) not in (None, "", upload.name) and other not in state.files
    ]
    if state.resolved()["data.read_in_notebook"]:
        changes["data.read_in_notebook"] = False
        notes.append(f"{OPTIONS['data.read_in_notebook'].label} is now off, since the page reads this one.")
    # New corrections follow a newer run than the one that their notebook was compared with.
    is_outdated = keys == [MORE] and EARLIER in state.files and state.files[EARLIER].read_with
    outcome = edit(state, changes, [EARLIER] if is_outdated else [], uploads)
    return outcome._replace(notes=(*notes, *outcome.notes), undo=outcome.undo or bool(notes))


def digest_of(path: Path, packed: bool) -> str:
    """A notebook's rows count unzipped, as the notebook checks them."""
    if packed:
        try:
            read_parts(path)
            return hashlib.sha256(read_unzipped(path)).hexdigest()
        except FileError:  # The preview names the damage.
            pass
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def take_name(state: FormState, key: str, path: Path) -> Outcome:
    """The training data is private, and stays so. The notebook then opens every file itself."""
    path.unlink()
    names = with_more_places(str(state.form()[MORE]), [path.name]) if key == MORE else path.name
    outcome = edit(state, {key: names})
    files = {other: upload for other, upload in outcome.state.files.items() if other != key}
    note = (
        f"{OPTIONS['data.read_in_notebook'].label} is on, so only the name of {path.name} is kept here. "
        "The notebook asks for the file."
    )
    return Outcome(outcome.state.model_copy(update={"files": files}), (note, *outcome.notes), outcome.undo)


def pick_goal(outcome: Outcome, path: Path) -> Outcome:
    """Unless the user has chosen a goal, or has said how to read a file."""
    state = outcome.state
    is_open = state.goal_is_open and state.differences().keys().isdisjoint(READING_KEYS)
    if not (is_open and (readings := readings_of(path, FileOptions()))):
        return outcome
    picked = apply_fix(state, {"goal": readings[0].goal, **readings[0].values})
    state = picked.state.model_copy(update={"goal_is_open": True})
    kept_note = picked.notes[-1:] if picked.kept else ()
    return Outcome(state, (*outcome.notes, *kept_note), outcome.undo, picked.kept)
