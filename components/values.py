"""Recipe values as the form's widgets hold them. `parse_recipe` reads them back."""

from collections.abc import Mapping

from notebook_builder.recipe import OPTIONS, Option, RecipeError
from notebook_builder.recipe.documents import dump_yaml
from notebook_builder.recipe.schema import read_value

FormValue = str | bool | list[str]


def form_value(option: Option, value: object) -> FormValue:
    if isinstance(value, Mapping):
        return _mapping_text(value)
    if isinstance(value, tuple | list):
        return list(value) if option.closed else ", ".join(value)
    if isinstance(value, bool):
        return str(value).lower() if option.words else value
    if isinstance(value, float):
        short = f"{value:.0e}".replace("e-0", "e-")
        return short if 0 < value < 0.01 and float(short) == value else repr(value).removesuffix(".0")
    return str(value)


def _mapping_text(value: Mapping[str, object]) -> str:
    if not value:
        return ""
    text = dump_yaml(dict(value))
    line = text.removesuffix("\n")
    # A single line is read as if it stood in braces, where these would split it.
    return text if "\n" not in line and set(line) & set(",?[]{}") else line


def form_values(values: Mapping[str, object]) -> dict[str, FormValue]:
    return {key: form_value(OPTIONS[key], value) for key, value in values.items()}


def in_words(value: FormValue) -> str:
    if value in (True, "true", False, "false"):
        return "on" if value in (True, "true") else "off"
    return ",".join(value) if isinstance(value, list) else str(value)


def is_typed(option: Option) -> bool:
    """Whether its widget is a text box, which can hold an invalid value."""
    has_long_list = option.closed and option.kind is str and option.expert and len(option.words) > 4
    return has_long_list or not (option.closed or option.kind is bool)


def read_form_values(values: Mapping[str, object]) -> dict[str, FormValue]:
    """From a document. Invalid text stays as it is, to be mended in its box; anything else raises RecipeError."""
    read: dict[str, FormValue] = {}
    for key, value in values.items():
        if value is None:
            continue
        try:
            blank = value == "" and is_typed(OPTIONS[key])
            read[key] = "" if blank else form_value(OPTIONS[key], read_value(key, value))
        except RecipeError:
            if not (isinstance(value, str) and is_typed(OPTIONS[key])):
                raise
            read[key] = value.encode(errors="replace").decode()
    return read


DEFAULTS = form_values({key: option.default for key, option in OPTIONS.items()})
