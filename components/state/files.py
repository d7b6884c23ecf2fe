"""A file that a user brings: data, the rows of a notebook, or a recipe with the rows that it carries."""

import hashlib
from pathlib import Path, PureWindowsPath

from lora_kit.io.table import FileError
from notebook_builder.data.hub import parse_hub_address
from notebook_builder.data.packed import holds_packed_rows, read_parts, read_unzipped
from notebook_builder.data.source import FILE_ENDING, load_source
from notebook_builder.plan.facts import data_needs
from notebook_builder.recipe import OPTIONS
from notebook_builder.recipe.documents import parse_origin
from notebook_builder.recipe.file_options import FILE_OPTIONS, READING_KEYS
from notebook_builder.recipe.migrate import release_of_file
from notebook_builder.recipe.opening import state_of
from notebook_builder.recipe.presets import SAMPLES
from notebook_builder.recipe.state import State
from notebook_builder.tasks import find_task

from ..server.uploads import safe_name
from .documents import code_of, embedded_rows, holds_recipe, read_bounded, second_file, take_text
from .editing import edit
from .form_state import FormState, Outcome, Upload
from .opening import open_state


def bring_file(state: FormState, key: str | None, path: Path) -> Outcome:
    """`key` is the option whose box it was given to, if any. The name of its folder is its token."""
    if holds_recipe(path):
        return _open_document(state, path, as_data=key is not None)
    outcome = _take_data(state, key or "data.source", path)
    if key is None:
        return outcome._replace(notes=(f"{path.name} is now the training data.", *outcome.notes))
    return outcome


def _take_data(state: FormState, key: str, path: Path) -> Outcome:
    packed = holds_packed_rows(path)
    upload = Upload(name=path.name, token=path.parent.name, digest=_digest(path, packed))
    waiting = {
        other: each for other, each in state.files.items() if each.digest == upload.digest and not each.token
    }
    if packed:
        read_with = next((each.read_with for each in waiting.values()), None)
        upload.read_with = read_with or _reading(state)
    uploads = dict.fromkeys(waiting or [key], upload)
    changes: dict[str, str | bool] = dict.fromkeys(uploads, upload.name)
    notes = []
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
    outcome = edit(state, changes, uploads=uploads)
    return outcome._replace(notes=(*notes, *outcome.notes), undo=outcome.undo or bool(notes))


def _digest(path: Path, packed: bool) -> str:
    """A notebook's rows count unzipped, as the notebook checks them."""
    if packed:
        try:
            read_parts(path)
            return hashlib.sha256(read_unzipped(path)).hexdigest()
        except FileError:  # The preview names the damage.
            pass
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _reading(state: State) -> dict[str, str]:
    resolved = state.resolved()
    return {key: str(resolved[key]) for key in READING_KEYS}


def _open_document(before: FormState, path: Path, as_data: bool) -> Outcome:
    text = take_text(path)
    values, notices = read_bounded(text)
    opened = state_of(values, parse_origin(text), release_of_file(text))
    files, notes = carried_files(text, opened, path.parent)
    if "data.source" in files and _is_goals_sample(opened, path.with_name(files["data.source"].name)):
        del files["data.source"]
    elif "data.source" in files:  # Now the user's data, so its columns are theirs too.
        details = {key: value for key, value in _reading(opened).items() if value != OPTIONS[key].default}
        opened = opened.with_values(details)
    opening = f"{path.name} is not data, so it was opened as a recipe" if as_data else f"Opened {path.name}"
    opening += ", with its data." if any(upload.token for upload in files.values()) else "."
    return open_state(before, opened, files, [opening, *map(str, notices), *notes])


def carried_files(text: str, opened: State, folder: Path) -> tuple[dict[str, Upload], list[str]]:
    """By option, the rows that a notebook or script carries, written into `folder`, or those that it asks for."""
    code, resolved = code_of(text), opened.resolved()
    places = {key: str(resolved[key]) for key in FILE_OPTIONS if resolved[key]}
    names = {key: safe_name(PureWindowsPath(place).name) for key, place in places.items()}
    if second := second_file(code):
        awaited = Upload(name="", digest=second[1], second_file=second[0], read_with=_reading(opened))
        keys = [
            key
            for key, place in places.items()
            if not parse_hub_address(place, not FILE_ENDING.search(place))
        ]
        return {key: awaited.model_copy(update={"name": names[key]}) for key in keys}, []
    if (packed := embedded_rows(code)) is None:
        return {}, []
    scratch = folder / ".rows"
    scratch.write_bytes(packed)
    try:
        parts, digest = read_parts(scratch), _digest(scratch, packed=True)
    except FileError:
        return {}, ["The rows in this notebook are damaged, so upload the data again."]
    finally:
        scratch.unlink()
    files = {}
    for key, name in names.items():
        if FILE_OPTIONS[key].part in parts:
            (folder / name).write_bytes(packed)
            files[key] = Upload(name=name, token=folder.name, digest=digest, read_with=_reading(opened))
    return files, []


def _is_goals_sample(opened: State, rows: Path) -> bool:
    """By content: the first release let an upload with a sample's name pass for that sample."""
    if "data.source" in opened.values or rows.name not in SAMPLES or not rows.exists():
        return False
    recipe = opened.with_values({key: opened.resolved()[key] for key in READING_KEYS}).recipe()
    options = recipe.data.model_copy(update={"source": str(SAMPLES[rows.name])})
    sample = load_source(options, data_needs(find_task(recipe.method), recipe)).rows
    return all(row in sample for row in read_parts(rows)["train"])
