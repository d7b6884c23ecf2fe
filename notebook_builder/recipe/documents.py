"""Recipes as text: YAML, JSON, or the metadata of a notebook built earlier."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

import yaml

from .problems import RecipeError, quote

METADATA_KEY = "lora_notebook"
MAX_YAML_CHARACTERS = 200_000
RECIPE_LINE, ORIGIN_LINE = f"\n# {METADATA_KEY} recipe: ", f"\n# {METADATA_KEY} origin: "
SCRIPT_OPENING = '"""A fine-tuning run, built by LoRA Notebook.'
NOTEBOOK_OPENING = re.compile(r'\s*\{\s*"(cells|nbformat|nbformat_minor)"\s*:')


class Origin(TypedDict):
    """Stored beside a built recipe, which spells out every value: its goal, and the keys that the user set."""

    goal: str
    set: list[str]


class Unquoted(str):
    """A YAML scalar without quotes. Where no option gives it a type, it is what it looks like."""


def literal_of(text: str) -> object:
    if re.fullmatch(r"-?(0|[1-9]\d{0,30})(\.\d*)?([eE][-+]?\d{1,3})?|-?\.\d+", text, re.ASCII):
        return int(text) if text.lstrip("-").isdigit() else float(text)
    return {"true": True, "false": False, "True": True, "False": False, "None": None}.get(text, str(text))


def read_text(path: Path) -> str:
    try:
        raw = path.read_bytes()
        text = raw.decode(json.detect_encoding(raw))
    except OSError as error:
        message = f"Cannot read the recipe {path}: {error.strerror}."
        raise RecipeError.about("", message, code="unreadable_recipe") from None
    except UnicodeDecodeError:
        message = f"The recipe {path} is not UTF-8 text. Save it as UTF-8."
        raise RecipeError.about("", message, code="recipe_not_utf8") from None
    if not text.strip() and path.suffix.lower() in (".ipynb", ".py"):
        raise RecipeError.about("", f"{path.name} is empty. Download it again.", code="empty_recipe")
    return text


def parse_document(text: str) -> object:
    _, marker, text = text.rpartition(RECIPE_LINE)  # A script ends with its recipe.
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        if marker or text.startswith(SCRIPT_OPENING):
            message = "This script is cut off, and its recipe was at the end."
            raise RecipeError.about("", message, code="cut_off_script") from None
        if NOTEBOOK_OPENING.match(text):
            message = "This notebook is cut off or damaged. Download it again."
            raise RecipeError.about("", message, code="cut_off_notebook") from None
        return parse_yaml(text)
    if isinstance(document, dict) and "nbformat" in document:
        try:
            return document["metadata"][METADATA_KEY]["recipe"]
        except (KeyError, TypeError):
            message = "This notebook holds no recipe: LoRA Notebook did not build it."
            raise RecipeError.about("", message, code="foreign_notebook") from None
    return document


def parse_origin(text: str) -> Origin | None:
    """Of a notebook or a script that records one."""
    try:
        if RECIPE_LINE in text:
            origin = json.loads(text.rpartition(ORIGIN_LINE)[2].partition("\n")[0])
        else:
            origin = json.loads(text)["metadata"][METADATA_KEY]["origin"]
        return Origin(goal=str(origin["goal"]), set=list(map(str, origin["set"])))
    except (KeyError, RecursionError, TypeError, ValueError):
        return None


def check_length(text: str) -> None:
    if len(text) > MAX_YAML_CHARACTERS:
        message = f"This is too long for a recipe: over {MAX_YAML_CHARACTERS:,} characters."
        raise RecipeError.about("", message, code="recipe_too_long")


def parse_yaml(text: str) -> object:
    check_length(text)
    try:
        root = yaml.compose(text, yaml.SafeLoader)
        return {} if root is None else _as_text(root, set())
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        message = f"The recipe is not valid YAML at line {line}: {error.problem}."
        raise RecipeError.about("", message, code="invalid_yaml") from None
    except (yaml.YAMLError, RecursionError):
        raise RecipeError.about("", "The recipe is not valid YAML or JSON.", code="invalid_yaml") from None


def _as_text(node: yaml.Node, seen: set[int]) -> object:
    """Keep scalars as text, for each option to read by its own type. YAML alone misreads 2e-4, no and 007."""
    if isinstance(node, yaml.ScalarNode) and (id(node) not in seen or len(node.value) < 200):
        seen.add(id(node))
        return None if node.tag.endswith(":null") else node.value if node.style else Unquoted(node.value)
    if id(node) in seen:
        line = node.start_mark.line + 1
        message = f"The list, mapping or long text at line {line} is used again by an alias. Write it out."
        raise RecipeError.about("", message, code="yaml_alias")
    seen.add(id(node))
    if isinstance(node, yaml.SequenceNode):
        return [_as_text(item, seen) for item in node.value]
    mapping = {}
    for key_node, value_node in node.value:
        key = str(_as_text(key_node, seen))
        if key in mapping:
            line = key_node.start_mark.line + 1
            message = f"{quote(key)} appears a second time at line {line}. Keep one of them."
            raise RecipeError.about("", message, code="duplicate_key")
        mapping[key] = _as_text(value_node, seen)
    return mapping


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        # Only double quotes keep line separators such as U+0085 as they are.
        plain = data.isprintable() and literal_of(data) == data
        return self.represent_scalar("tag:yaml.org,2002:str", data, None if plain else '"')

    def ignore_aliases(self, data: object) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.represent_str)


def dump_yaml(values: Mapping[str, object]) -> str:
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110)
