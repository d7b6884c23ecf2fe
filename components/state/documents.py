"""Reading a visitor's recipe, notebook or script. Nothing in it is ever run."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from notebook_builder.recipe import OPTIONS, SECTIONS, Problem, Recipe, RecipeError, parse_recipe
from notebook_builder.recipe.documents import (
    MAX_YAML_CHARACTERS,
    NOTEBOOK_OPENING,
    SCRIPT_OPENING,
    parse_document,
    read_text,
)
from notebook_builder.recipe.migrate import upgrade_document
from notebook_builder.recipe.parsing import read_values

MAX_DOCUMENT_BYTES = 50_000_000  # A notebook that has run holds its plots, too.
DOCUMENT_ENDINGS = (".ipynb", ".py", ".yaml", ".yml")


def parse_bounded(text: str) -> object:
    document = parse_document(text)
    groups = document.values() if isinstance(document, dict) else ()
    # Each unknown key is answered with its nearest option, which takes a while to find.
    if sum(len(group) if isinstance(group, dict) else 1 for group in groups) > 2 * len(OPTIONS):
        message = f"This has too many keys to be a recipe, which has {len(OPTIONS)} options."
        raise RecipeError.about("", message, code="too_many_keys")
    return document


def read_bounded(text: str) -> tuple[dict[str, object], list[Problem]]:
    return read_values(parse_bounded(text))


def read_recipe(text: str) -> tuple[Recipe, list[Problem]]:
    return parse_recipe(upgrade_document(parse_bounded(text), text))


def holds_recipe(path: Path) -> bool:
    """Whether it is a recipe, a notebook or a script, and not data, whichever button it came by."""
    with path.open("rb") as file:
        raw = file.read(MAX_YAML_CHARACTERS)
    text = raw.decode(json.detect_encoding(raw), errors="replace")
    if path.suffix.lower() in DOCUMENT_ENDINGS or text.startswith(SCRIPT_OPENING):
        return True
    if NOTEBOOK_OPENING.match(text):
        return '"cell_type"' in text or '"nbformat"' in text
    if len(raw) == MAX_YAML_CHARACTERS or not re.match(r"\s*(\{|#|[\w.]+:)", text):
        return False
    try:
        document = parse_document(text)
    except RecipeError:
        return False
    return isinstance(document, dict) and bool(document) and _has_recipe_keys(document)


def _has_recipe_keys(document: Mapping[str, object]) -> bool:
    """Most of them, so that a misspelt key is named as such, and rows under `data` are not."""
    groups = [key for key, value in document.items() if key in SECTIONS and isinstance(value, dict)]
    known = [key for key in document if key in (*OPTIONS, "version", "goal", *groups)]
    has_rows = any(isinstance(value, list) for key, value in document.items() if key not in OPTIONS)
    return 2 * len(known) >= len(document) and not has_rows


def take_text(path: Path) -> str:
    """Deletes the file, of which only the recipe and the rows are kept."""
    try:
        if path.stat().st_size > MAX_DOCUMENT_BYTES:
            message = f"{path.name} is too large to be a recipe or a notebook."
            raise RecipeError.about("", message, code="recipe_too_large")
        text = read_text(path)
    except RecipeError as error:  # The server's folders are no business of the visitor's.
        [problem] = error.problems
        raise RecipeError([replace(problem, message=problem.message.replace(str(path), path.name))]) from None
    finally:
        path.unlink()
    if not text.strip():
        raise RecipeError.about("", f"{path.name} is empty.", code="empty_recipe")
    return text
