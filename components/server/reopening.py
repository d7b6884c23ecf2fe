"""From a recipe, or a notebook or script built earlier, back to the form. Nothing in the file is ever run."""

import base64
import gzip
import io
import json
import re
import zlib
from pathlib import Path, PureWindowsPath
from typing import Any

from notebook_builder.data.records import SHAPE_OPTIONS
from notebook_builder.recipe import OPTIONS, Problem, Recipe, RecipeError, parse_recipe
from notebook_builder.recipe.documents import parse_document

from ..values import DEFAULTS, form_values
from .uploads import safe_name

MOST_DOCUMENT_BYTES = 50_000_000  # A notebook that has run holds its plots, too.
MOST_CARRIED_BYTES = 500_000_000
PARTS = {"train": "data.source", "evaluation": "data.eval_source"}
COLUMN_KEYS = [f"data.{name}" for name in SHAPE_OPTIONS]
FILE_KEYS = ["data.sheet", "data.encoding", "data.delimiter"]


def read_recipe(text: str) -> tuple[Recipe, list[Problem]]:
    document = parse_document(text)
    groups = document.values() if isinstance(document, dict) else ()
    # Each unknown key is answered with its nearest option, which takes a while to find.
    if sum(len(group) if isinstance(group, dict) else 1 for group in groups) > 2 * len(OPTIONS):
        raise RecipeError.about(
            "", f"This has too many keys to be a recipe, which has {len(OPTIONS)} options."
        )
    return parse_recipe(document)


def as_form(recipe: Recipe, notices: list[Problem]) -> dict[str, Any]:
    return {"values": form_values(recipe.changes()), "notices": list(map(str, notices)), "files": []}


def reopen(path: Path) -> dict[str, Any]:
    """The form's values. Rows that the file carried are written beside it, and named in `files`."""
    try:
        if path.stat().st_size > MOST_DOCUMENT_BYTES:
            raise RecipeError.about("", f"{path.name} is too large to be a recipe or a notebook.")
        raw = path.read_bytes()
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError:
        raise RecipeError.about(
            "", f"{path.name} is not a recipe or a notebook: it is not UTF-8 text."
        ) from None
    finally:
        path.unlink()
    recipe, notices = read_recipe(text)
    answer = as_form(recipe, notices)
    try:
        parts = _carried_rows(text)
    except (AttributeError, EOFError, OSError, RecursionError, TypeError, ValueError, zlib.error):
        answer["notices"].append("The rows in this notebook are damaged, so upload the data again.")
        return answer
    # Carried rows are normalised already. Column settings cannot be dropped while the Hub's rows need them.
    from_hub = any(recipe.get(key) and part not in parts for part, key in PARTS.items())
    if not parts or (from_hub and any(map(recipe.changes().get, COLUMN_KEYS))):
        return answer
    for part, rows in parts.items():
        stem = PureWindowsPath(recipe.get(PARTS[part])).name.partition(".")[0] or part
        name = safe_name(f"{stem}.jsonl")
        name = safe_name(f"{stem}-{part}.jsonl") if name in answer["files"] else name
        with path.with_name(name).open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)
        answer["values"][PARTS[part]] = name
        answer["files"].append(name)
    answer["values"] |= {key: DEFAULTS[key] for key in (*COLUMN_KEYS, *FILE_KEYS)}
    return answer


def _carried_rows(text: str) -> dict[str, list[Any]]:
    is_notebook = text.lstrip().startswith("{") and '"nbformat"' in text
    # Colab renames cells when it saves, so the cell is found by what it holds. A script is one cell.
    cells = json.loads(text).get("cells", ()) if is_notebook else [{"source": text}]
    sources = ("".join(cell.get("source", "")) for cell in cells)
    found = next(
        filter(None, (re.search(r"^PACKED_ROWS = \(([^)]*)", source, re.M) for source in sources)), None
    )
    if not found:
        return {}
    with gzip.open(io.BytesIO(base64.b64decode(found[1]))) as file:  # Quotes and spaces are passed over.
        parts = json.loads(file.read(MOST_CARRIED_BYTES))
    return {part: list(parts[part]) for part in PARTS if part in parts}
