"""Opening a recipe, a notebook or a script, with the rows that it carries."""

from pathlib import Path, PureWindowsPath

from lora_kit.io.table import FileError
from notebook_builder.data.built import code_of, embedded_rows, second_file
from notebook_builder.data.hub import parse_hub_address
from notebook_builder.data.more_rows import EARLIER, MORE
from notebook_builder.data.packed import read_parts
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
from .carried import reading_of
from .data_files import digest_of
from .documents import read_bounded, take_text
from .form_state import FormState, Outcome, Upload
from .opening import open_state


def open_document(before: FormState, path: Path, as_data: bool) -> Outcome:
    text = take_text(path)
    values, notices = read_bounded(text)
    opened = state_of(values, parse_origin(text), release_of_file(text))
    files, notes = carried_files(text, opened, path.parent)
    review = next((upload for upload in before.files.values() if upload.is_review), None)
    if review and "data.source" in files:
        files.pop(EARLIER, None)
        files[MORE] = review.model_copy(update={"is_review": False})
        notes.append(f"{review.name} is taken as {OPTIONS[MORE].label}.")
    is_unchanged = "data.source" in files and MORE not in files
    if is_unchanged and _is_goals_sample(opened, path.with_name(files["data.source"].name)):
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
        parts, digest = read_parts(scratch), digest_of(scratch, packed=True)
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
