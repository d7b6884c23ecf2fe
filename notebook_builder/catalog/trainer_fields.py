"""The fields of each trainer's config, as the pinned libraries have them. A test compares the two."""

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

_KINDS = {
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number",
    "str": "text",
    "dict": "a mapping",
    "list[str]": "a list of names",
    "list[float]": "a list of numbers",
    "None": "null",
}


class Field(NamedTuple):
    kinds: tuple[str, ...]
    choices: tuple[str, ...] = ()  # What text it takes, where only some will do.
    low: float | None = None
    high: float | None = None

    def takes(self, value: object) -> bool:
        if isinstance(value, list):
            item_kinds = (kind[5:-1] for kind in self.kinds if kind.startswith("list["))
            return any(all(map(Field((kind,)).takes, value)) for kind in item_kinds)
        kind = "None" if value is None else type(value).__name__
        if kind not in self.kinds and not (kind == "int" and "float" in self.kinds):
            return False
        if isinstance(value, int | float) and kind != "bool":
            return (self.low is None or value >= self.low) and (self.high is None or value <= self.high)
        return kind != "str" or not self.choices or value in self.choices

    @property
    def accepts(self) -> str:
        """What would do, as the end of a sentence."""
        span = "" if self.low is None else f" from {self.low:g}"
        span += "" if self.high is None else f" to {self.high:g}"
        words = {**_KINDS, "int": _KINDS["int"] + span, "float": _KINDS["float"] + span}
        if self.choices:
            words["str"] = f"one of {', '.join(self.choices)}"
        return ", or ".join(words[kind] for kind in self.kinds if kind != "None")


@cache
def _stored() -> dict[str, dict[str, str]]:
    return json.loads(Path(__file__).with_name("trainer_fields.json").read_text(encoding="utf-8"))


def config_classes() -> list[str]:
    """Those that extend TrainingArguments."""
    return [name for name in _stored() if name != "TrainingArguments"]


@cache
def trainer_fields(config_class: str) -> dict[str, Field]:
    stored = _stored()
    written = stored["TrainingArguments"] | stored[config_class]
    return {name: read_field(text) for name, text in written.items()}


def read_field(text: str) -> Field:
    """From the kinds, then any choices: `str None: fork spawn`."""
    kinds, _, choices = text.partition(":")
    return Field(tuple(kinds.split()), tuple(choices.split()))
