"""Recipe values as the form's widgets hold them. `parse_recipe` reads them back."""

from collections.abc import Mapping
from typing import Any

from notebook_builder.recipe import OPTIONS, Option
from notebook_builder.recipe.documents import dump_yaml


def form_value(option: Option, value: Any) -> Any:
    if option.kind is dict:
        return _mapping_text(value)
    if option.kind is bool and not option.words:
        return value
    if isinstance(value, tuple | list):
        return list(value) if option.closed else ", ".join(value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        short = f"{value:.0e}".replace("e-0", "e-")
        return short if 0 < value < 0.01 and float(short) == value else repr(value).removesuffix(".0")
    return str(value)


def _mapping_text(value: Mapping[str, Any] | str) -> str:
    if isinstance(value, str) or not value:
        return str(value or "")
    text = dump_yaml(dict(value))
    line = text.removesuffix("\n")
    # A single line is read as if it stood in braces, where these would split it.
    return text if "\n" not in line and set(line) & set(",?[]{}") else line


def form_values(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: form_value(OPTIONS[key], value) for key, value in values.items()}


DEFAULTS = form_values({key: option.default for key, option in OPTIONS.items()})
