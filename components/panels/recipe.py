"""The recipe as short YAML, and the command line that builds the same notebook."""

import re
import shlex
from typing import Any

from markupsafe import Markup

from notebook_builder.recipe import SECTIONS, Recipe
from notebook_builder.recipe.documents import dump_yaml

from ..values import form_values

ALWAYS_SHOWN = (
    "method",
    "model.id",
    "data.source",
    "hardware.gpu",
    "quantization.mode",
    "lora.r",
    "optimizer.learning_rate",
)


def file_name(recipe: Recipe, ending: str) -> str:
    last = recipe.output.output_dir.rstrip("/\\").rpartition("/")[2]
    return (re.sub(r"[^\w.-]+", "-", last).strip(".-")[:60] or "notebook") + ending


def recipe_yaml(recipe: Recipe) -> str:
    """The main choices, and whatever else is not the default."""
    shown = {"version", *filter(recipe.applies, ALWAYS_SHOWN), *recipe.changes()}
    document: dict[str, Any] = {}
    for group, values in recipe.to_dict().items():
        if group not in SECTIONS:
            document |= {group: values} if group in shown else {}
        elif kept := {name: value for name, value in values.items() if f"{group}.{name}" in shown}:
            document[group] = kept
    return dump_yaml(document)


def command_panel(recipe: Recipe, ending: str) -> Markup:
    words = ["lora-notebook", "build"]
    for key, value in form_values(recipe.changes()).items():
        text = ",".join(value) if isinstance(value, list) else value
        words.append(f"{key}={str(text).lower() if isinstance(text, bool) else text}")
    command = shlex.join([*words, "-o", file_name(recipe, ending)])
    return Markup("<h3>The same from the command line</h3><pre>{}</pre>").format(command)
