"""Rows that came with a notebook were read already, so the options that read a file cannot change them."""

from collections.abc import Iterator

from notebook_builder.data.records import EVAL_OPTIONS
from notebook_builder.data.records import FILE_OPTIONS as FILE_DETAILS
from notebook_builder.recipe import OPTIONS, Fix, Problem, Recipe
from notebook_builder.recipe.file_options import READING_KEYS
from notebook_builder.recipe.problems import quote
from notebook_builder.recipe.state import State

from .form_state import FormState, Upload

ROW_LIMIT = "data.max_rows"
TEMPLATE = "data.prompt_template"  # It makes the prompts of the other files too.
# By the option that names a file, those that decide its rows.
READ_BY = {
    "data.source": (*READING_KEYS, ROW_LIMIT, "data.merge_labels", "documents.passage_length"),
    "data.eval_source": (*(f"data.eval_{name}" for name in EVAL_OPTIONS), TEMPLATE),
    "predict.source": (*(f"predict.{name}" for name in FILE_DETAILS), TEMPLATE),
}


def reading_of(state: State, rows: int | None = None) -> dict[str, str]:
    """For `Upload.read_with`. `rows` is how many there are to train on, where that is known."""
    resolved = state.resolved()
    reading = {key: str(resolved[key]) for keys in READ_BY.values() for key in keys}
    if not reading[ROW_LIMIT].isdecimal() or (rows is not None and rows < int(reading[ROW_LIMIT])):
        del reading[ROW_LIMIT]  # It left no row out.
    if reading["data.merge_labels"] == "False":  # They can still be merged.
        del reading["data.merge_labels"]
    return reading


def stale_rows(state: FormState, recipe: Recipe) -> Iterator[Problem]:
    for file_key, upload in state.files.items():
        for key in READ_BY.get(file_key, ()):
            if key in upload.read_with and recipe.applies(file_key) and _differs(recipe, key, upload):
                yield _stale(state, file_key, key)


def _differs(recipe: Recipe, key: str, upload: Upload) -> bool:
    now, then = recipe.get(key), upload.read_with[key]
    if key == ROW_LIMIT and isinstance(now, int) and then.isdecimal():
        return now > int(then)
    return recipe.applies(key) and str(now) != then


def _stale(state: FormState, file_key: str, key: str) -> Problem:
    upload, label = state.files[file_key], OPTIONS[key].label
    then = upload.read_with[key]
    message = (
        f"The rows of {quote(upload.name)} came with a notebook, where {label} was "
        f"{quote(then) if then else 'empty'}. Upload the original file to read it in another way."
    )
    if key == TEMPLATE and file_key != "data.source":
        # The training data may need its new template, so setting that back could go round in a circle.
        fix = Fix(f"Remove {upload.name}", {file_key: ""})
        return Problem("error", file_key, message, (fix,), code="rows_already_read")
    return Problem("error", key, message, (Fix(f"Set {label} back", {key: then}),), code="rows_already_read")
