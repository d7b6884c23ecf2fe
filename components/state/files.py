"""Where each file that a user brings belongs: data, corrections, an earlier run, or a recipe."""

import re
from pathlib import Path

from lora_kit.io.notes import some_names
from lora_kit.kinds.contents import is_collection
from notebook_builder.data.coming_back import option_for
from notebook_builder.data.more_rows import EARLIER, MORE
from notebook_builder.data.packed import holds_packed_rows
from notebook_builder.recipe import OPTIONS, RecipeError
from notebook_builder.recipe.presets import SAMPLES

from .data_files import pick_goal, take_data, take_name
from .documents import holds_recipe
from .editing import reset
from .form_state import FormState, Outcome
from .reopening import open_document
from .zips import builds_in, files_in, names_in, store_file, store_zip

MAX_REVIEW_BYTES = 5_000_000  # A larger table is not read a second time to see whether it is a review.
# Of a bundle. Its script holds all that these do.
BUNDLE_TEXTS = ("README.md", "requirements.txt", "accelerate.yaml", "recipe.yaml")
RUN_FILE = re.compile(r"(?i)results[^/]*\.zip|review[^/]*\.(csv|xlsx)")


def bring_file(state: FormState, key: str | None, path: Path, made_of: str = "") -> Outcome:
    """`key` is the option whose box it was given to, if any. The name of its folder is its token."""
    if holds_recipe(path):
        return open_document(state, path, as_data=key is not None)
    builds, names, is_unplaced = builds_in(path), names_in(path), key in (None, "data.source")
    if builds or (made_of and is_unplaced and any(map(RUN_FILE.fullmatch, names))):
        return _bring_together(state, path, builds)
    own = _option_of_result(path) if is_unplaced else None
    if own == EARLIER or (own and _has_rows(state)):  # A review with no rows to correct is data itself.
        outcome = bring_file(state, own, path, made_of)
        return outcome._replace(notes=(f"{path.name} is taken as {OPTIONS[own].label}.", *outcome.notes))
    if key != EARLIER and any(name.endswith("adapter_config.json") for name in names):
        message = (
            f"{path.name} holds a trained adapter, not data. To train it further, give it as model.adapter."
        )
        raise RecipeError.about("", message, code="adapter_as_data")
    if key and not is_unplaced and _is_private(state):
        return take_name(state, key, path)
    outcome = take_data(state, key or "data.source", path, made_of)
    upload = outcome.state.files.get("data.source")
    if not upload or upload == state.files.get("data.source"):
        return outcome
    upload.is_review = own == MORE
    outcome = pick_goal(outcome, path.with_name(upload.name))
    notes = [f"{upload.name} is now the training data."] if key is None else []
    return outcome._replace(notes=(*notes, *outcome.notes))


def _is_private(state: FormState) -> bool:
    return state.resolved()["data.read_in_notebook"] is True


def _has_rows(state: FormState) -> bool:
    return "data.source" in state.files or _is_private(state)


def _option_of_result(path: Path) -> str | None:
    return option_for(path) if path.stat().st_size <= MAX_REVIEW_BYTES or is_collection(path) else None


def _bring_together(state: FormState, path: Path, builds: list[str]) -> Outcome:
    """A bundle, or a notebook or a run's files among others. As on the command line, further rows join the first."""
    if len(builds) > 1:
        message = f"There are several notebooks or scripts here: {some_names(builds)}. Give one at a time."
        raise RecipeError.about("", message, code="several_builds")
    contents = {name: each for name, each in files_in(path).items() if Path(name).name not in BUNDLE_TEXTS}
    files = {name: store_file(path, name, content) for name, content in contents.items()}
    path.unlink()
    outcome = Outcome(state)

    def bring(key: str | None, names: list[str]) -> None:
        nonlocal outcome
        if not names:
            return
        paths, is_zipped = [files.pop(name) for name in names], len(names) > 1
        one = store_zip(path, {name: contents[name] for name in names}) if is_zipped else paths[0]
        after = bring_file(outcome.state, key, one)
        outcome = Outcome(after.state, (*outcome.notes, *after.notes), outcome.undo or after.undo)

    bring(None, builds)
    for name in [name for name in files if holds_packed_rows(files[name])]:
        bring(None, [name])
    awaited = {upload.name: key for key, upload in outcome.state.files.items() if builds and key != MORE}
    for name, each in list(files.items()):
        if each.name in awaited or _option_of_result(each) == EARLIER:
            bring(awaited.get(each.name), [name])
    has_sample = bool(builds) and outcome.state.resolved()["data.source"] in SAMPLES
    if not (has_sample or _has_rows(outcome.state)):
        bring(None, [name for name in files if not _option_of_result(files[name])])
    for name in list(files) if _is_private(outcome.state) else ():  # The notebook asks for each by its name.
        bring(MORE, [name])
    bring(MORE if has_sample or _has_rows(outcome.state) else None, list(files))
    return outcome


def change_documents(state: FormState, held: Path, added: Path | None = None, removed: str = "") -> Outcome:
    """`held` is the upload that is trained on. An added file replaces one of its name."""
    files, more = files_in(held), files_in(added) if added else {}
    notes = [f"{name} replaces the earlier one of that name." for name in more if name in files]
    files = {name: content for name, content in files.items() if name != removed} | more
    if not files:
        return reset(state, ["data.source"])
    outcome = take_data(state, "data.source", store_zip(held, files), "a zip of the files that you gave")
    said = f"Removed {removed}." if removed else f"Added {some_names(list(more))}."
    return Outcome(outcome.state, (said, *notes[:5]), undo=True)
