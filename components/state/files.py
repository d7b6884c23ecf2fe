"""A file that a user brings: data, the rows of a notebook, or a recipe with the rows that it carries."""

import hashlib
from pathlib import Path, PureWindowsPath

from lora_kit.io.notes import some_names
from lora_kit.io.options import FileOptions
from lora_kit.io.table import FileError
from lora_kit.kinds.contents import is_collection
from notebook_builder.data.built import code_of, embedded_rows, second_file
from notebook_builder.data.coming_back import option_for
from notebook_builder.data.hub import parse_hub_address
from notebook_builder.data.more_rows import EARLIER, MORE
from notebook_builder.data.packed import holds_packed_rows, read_parts, read_unzipped
from notebook_builder.data.source import FILE_ENDING, load_source
from notebook_builder.plan.facts import data_needs
from notebook_builder.recipe import OPTIONS, RecipeError
from notebook_builder.recipe.documents import parse_origin
from notebook_builder.recipe.file_options import FILE_OPTIONS, READING_KEYS
from notebook_builder.recipe.migrate import release_of_file
from notebook_builder.recipe.opening import state_of
from notebook_builder.recipe.presets import SAMPLES
from notebook_builder.recipe.state import State
from notebook_builder.tasks import find_task
from notebook_builder.tasks.readings import readings_of

from ..server.uploads import safe_name
from .carried import reading_of
from .documents import holds_recipe, read_bounded, take_text
from .editing import apply_fix, edit, reset
from .form_state import FormState, Outcome, Upload
from .opening import open_state
from .zips import builds_in, files_in, names_in, store_file, store_zip

MAX_REVIEW_BYTES = 20_000_000  # A larger table is not read a second time to see whether it is a review.
BUNDLE_TEXTS = (
    "README.md",
    "requirements.txt",
    "accelerate.yaml",
    "recipe.yaml",
)  # Its script holds as much.


def bring_file(state: FormState, key: str | None, path: Path, made_of: str = "") -> Outcome:
    """`key` is the option whose box it was given to, if any. The name of its folder is its token."""
    if holds_recipe(path):
        return _open_document(state, path, as_data=key is not None)
    if builds := builds_in(path):
        return _open_with_files(state, path, builds)
    if key in (None, "data.source") and (own := _option_of_result(state, path)):
        outcome = bring_file(state, own, path, made_of)
        return outcome._replace(notes=(f"{path.name} is taken as {OPTIONS[own].label}.", *outcome.notes))
    if key != EARLIER and any(name.endswith("adapter_config.json") for name in names_in(path)):
        message = (
            f"{path.name} holds a trained adapter, not data. To train it further, give its path as "
            f"{OPTIONS['model.adapter'].label}."
        )
        raise RecipeError.about("", message, code="adapter_as_data")
    if key not in (None, "data.source") and state.resolved()["data.read_in_notebook"]:
        return _take_name(state, str(key), path)
    outcome = _take_data(state, key or "data.source", path, made_of)
    upload = outcome.state.files.get("data.source")
    if not upload or upload == state.files.get("data.source"):
        return outcome
    outcome = _pick_goal(outcome, path.with_name(upload.name))
    notes = [f"{upload.name} is now the training data."] if key is None else []
    return outcome._replace(notes=(*notes, *outcome.notes))


def _option_of_result(state: FormState, path: Path) -> str | None:
    """For a file that a run wrote. A review with no rows to correct is data like any other."""
    has_rows = "data.source" in state.files or state.resolved()["data.read_in_notebook"]
    if not (is_collection(path) or (has_rows and path.stat().st_size <= MAX_REVIEW_BYTES)):
        return None
    key = option_for(path)
    return key if has_rows or key != MORE else None


def _pick_goal(outcome: Outcome, path: Path) -> Outcome:
    """Unless the user has chosen a goal, or has said how to read a file."""
    state = outcome.state
    is_open = state.goal_is_open and state.differences().keys().isdisjoint(READING_KEYS)
    if not (is_open and (readings := readings_of(path, FileOptions()))):
        return outcome
    picked = apply_fix(state, {"goal": readings[0].goal, **readings[0].values})
    state = picked.state.model_copy(update={"goal_is_open": True})
    kept_note = picked.notes[-1:] if picked.kept else ()
    return Outcome(state, (*outcome.notes, *kept_note), outcome.undo, picked.kept)


def change_documents(state: FormState, held: Path, added: Path | None = None, removed: str = "") -> Outcome:
    """`held` is the upload that is trained on. An added file replaces one of its name."""
    files, more = files_in(held), files_in(added) if added else {}
    notes = [f"{name} replaces the earlier one of that name." for name in more if name in files]
    files = {name: content for name, content in files.items() if name != removed} | more
    if not files:
        return reset(state, ["data.source"])
    outcome = _take_data(state, "data.source", store_zip(held, files), "a zip of the files that you gave")
    said = f"Removed {removed}." if removed else f"Added {some_names(list(more))}."
    return Outcome(outcome.state, (said, *notes[:5]), undo=True)


def _take_name(state: FormState, key: str, path: Path) -> Outcome:
    """The training data is private, and stays so. The notebook then opens every file itself."""
    path.unlink()
    outcome = edit(state, {key: path.name})
    files = {other: upload for other, upload in outcome.state.files.items() if other != key}
    note = (
        f"{OPTIONS['data.read_in_notebook'].label} is on, so only the name of {path.name} is kept here. "
        "The notebook asks for the file."
    )
    return Outcome(outcome.state.model_copy(update={"files": files}), (note, *outcome.notes), outcome.undo)


def _take_data(state: FormState, key: str, path: Path, made_of: str = "") -> Outcome:
    packed, notes = holds_packed_rows(path), []
    upload = Upload(name=path.name, token=path.parent.name, digest=_digest(path, packed), made_of=made_of)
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


def _open_with_files(state: FormState, path: Path, builds: list[str]) -> Outcome:
    """A bundle, or a notebook that was dropped together with other files. As on the command line, rows join its own."""
    if len(builds) > 1:
        message = f"There are several notebooks or scripts here: {some_names(builds)}. Give one at a time."
        raise RecipeError.about("", message, code="several_builds")
    files = files_in(path)
    outcome = _open_document(state, store_file(path, builds[0], files.pop(builds[0])), as_data=False)
    rest = {
        name: store_file(path, name, files[name]) for name in files if Path(name).name not in BUNDLE_TEXTS
    }
    awaited = {upload.name: key for key, upload in outcome.state.files.items()}
    brought: list[tuple[str | None, Path]] = []
    for name, each in list(rest.items()):
        if holds_packed_rows(each):
            brought.insert(0, (None, rest.pop(name)))
        elif each.name in awaited or option_for(each) == EARLIER:
            brought.append((awaited.get(each.name), rest.pop(name)))
    if rest:
        one = store_zip(path, {name: files[name] for name in rest}) if len(rest) > 1 else rest.popitem()[1]
        brought.append((MORE if "data.source" in outcome.state.files else None, one))
    for key, each in brought:
        after = bring_file(outcome.state, key, each)
        outcome = outcome._replace(state=after.state, notes=(*outcome.notes, *after.notes))
    path.unlink()
    return outcome


def _open_document(before: FormState, path: Path, as_data: bool) -> Outcome:
    text = take_text(path)
    values, notices = read_bounded(text)
    opened = state_of(values, parse_origin(text), release_of_file(text))
    files, notes = carried_files(text, opened, path.parent)
    if "data.source" in files and _is_goals_sample(opened, path.with_name(files["data.source"].name)):
        del files["data.source"]
    elif "data.source" in files:  # Now the user's data, so its columns are theirs too.
        shown = opened.resolved()
        opened = opened.with_values(
            {key: shown[key] for key in READING_KEYS if shown[key] != OPTIONS[key].default}
        )
    opening = f"{path.name} is not data, so it was opened as a recipe" if as_data else f"Opened {path.name}"
    opening += ", with its data." if any(upload.token for upload in files.values()) else "."
    return open_state(before, opened, files, [opening, *map(str, notices), *notes])


def carried_files(text: str, opened: State, folder: Path) -> tuple[dict[str, Upload], list[str]]:
    """By option, the rows that a notebook or script carries, written into `folder`, or those that it asks for."""
    code, resolved = code_of(text), opened.resolved()
    places = {key: str(resolved[key]) for key in FILE_OPTIONS if resolved[key]}
    names = {key: safe_name(PureWindowsPath(place).name) for key, place in places.items()}
    if second := second_file(code):
        awaited = Upload(name="", digest=second[1], second_file=second[0], read_with=reading_of(opened))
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
    files, read_with = {}, reading_of(opened, len(parts.get("train", ())))
    for key, name in names.items():
        if FILE_OPTIONS[key].part in parts:
            (folder / name).write_bytes(packed)
            files[key] = Upload(
                name=name,
                token=folder.name,
                digest=digest,
                read_with=read_with,
                made_of="the file that the notebook's rows came from",
            )
    return files, []


def _is_goals_sample(opened: State, rows: Path) -> bool:
    """By content: the first release let an upload with a sample's name pass for that sample."""
    if "data.source" in opened.values or rows.name not in SAMPLES or not rows.exists():
        return False
    recipe = opened.with_values({key: opened.resolved()[key] for key in READING_KEYS}).recipe()
    options = recipe.data.model_copy(update={"source": str(SAMPLES[rows.name])})
    sample = load_source(options, data_needs(find_task(recipe.method), recipe)).rows
    return all(row in sample for row in read_parts(rows)["train"])
