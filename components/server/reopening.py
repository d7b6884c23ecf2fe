"""The routes `read` and `reopen`, for programs that post plain values. The page itself posts events."""

from pathlib import Path
from typing import Any

from notebook_builder.recipe import Problem, Recipe, parse_recipe
from notebook_builder.recipe.state import State

from ..state.documents import parse_bounded, take_text
from ..state.files import carried_files
from ..values import form_values


def read_recipe(text: str) -> tuple[Recipe, list[Problem]]:
    return parse_recipe(parse_bounded(text))


def as_form(recipe: Recipe, notices: list[Problem]) -> dict[str, Any]:
    return {"values": form_values(recipe.changes()), "notices": list(map(str, notices)), "files": []}


def reopen(path: Path) -> dict[str, Any]:
    """The form's values. Rows that the file carried are written beside it, and named in `files`."""
    text = take_text(path)
    recipe, notices = read_recipe(text)
    answer = as_form(recipe, notices)
    files, notes = carried_files(text, State().with_values(recipe.changes()), path.parent)
    restored = {key: upload.name for key, upload in files.items() if upload.token}
    answer["values"] |= restored
    answer["files"] = list(dict.fromkeys(restored.values()))
    answer["notices"] += notes
    return answer
