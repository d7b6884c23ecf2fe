"""Options that hold a mapping of literal values, such as `extra`."""

import json
import re
from collections.abc import Mapping
from typing import Any

from .documents import Unquoted, literal_of, parse_yaml

MAX_CHARACTERS = 30_000  # Room for a chat template.
MAX_DEPTH = 8


class Literals(dict[str, Any]):
    """Hashable, as the rest of a recipe is. Never change one."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(json.dumps(self, sort_keys=True))


def read_mapping(value: object) -> Literals:
    """From a mapping or its YAML text. Raises ValueError for anything that JSON could not hold."""
    if isinstance(value, str):
        value = parse_yaml(value if "\n" in value or value.lstrip().startswith("{") else f"{{{value}}}")
    if not isinstance(value, Mapping | None):
        raise ValueError("not a mapping")
    if not all(
        isinstance(name, str) and re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) for name in value or {}
    ):
        raise ValueError("a key is not a name")
    try:
        text = json.dumps(_typed(value or {}), ensure_ascii=False, allow_nan=False).encode()
    except TypeError as error:
        raise ValueError("not literal") from error
    if len(text) > MAX_CHARACTERS:
        raise ValueError("too large")
    return Literals(json.loads(text))


def _typed(value: object, depth: int = 1) -> object:
    if depth > MAX_DEPTH and isinstance(value, Mapping | list | tuple):
        raise ValueError("too deep")
    if isinstance(value, Mapping):
        return {name: _typed(item, depth + 1) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_typed(item, depth + 1) for item in value]
    return literal_of(value) if isinstance(value, Unquoted) else value
