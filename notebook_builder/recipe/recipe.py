"""The Recipe: everything that a user asked for, checked and frozen."""

import json
import warnings
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from .documents import dump_yaml, parse_document, read_text
from .migrate import upgrade_document
from .parsing import Overrides, read_fields
from .problems import Problem
from .schema import OPTIONS, Schema, switched_off_by


class Recipe(Schema):
    """`Recipe(lora={"r": 8})` takes a mapping for each group, and raises RecipeError for a bad value."""

    def __init__(self, /, **groups: object) -> None:
        BaseModel.__init__(self, **_fields_with_warnings(groups, ()))

    @classmethod
    def load(cls, path: str | Path, overrides: Overrides = ()) -> Self:
        """Read YAML, JSON, or a notebook built earlier."""
        return cls.loads(read_text(Path(path)), overrides)

    @classmethod
    def loads(cls, text: str, overrides: Overrides = ()) -> Self:
        document = upgrade_document(parse_document(text), text)
        return cls.model_construct(None, **_fields_with_warnings(document, overrides))

    def override(self, overrides: Overrides) -> Self:
        """A copy changed by `["lora.r=8"]` or `{"lora.r": 8}`."""
        return self.model_construct(None, **_fields_with_warnings(self.to_dict(), overrides))

    def get(self, key: str) -> Any:
        group, _, name = key.rpartition(".")
        return getattr(getattr(self, group) if group else self, name)

    def applies(self, key: str) -> bool:
        """Whether the option has an effect, given the other values."""
        return self.switched_off_by(key) is None

    def switched_off_by(self, key: str) -> str | None:
        """The option whose value leaves this one without effect."""
        return switched_off_by(key, self.get)

    @property
    def on_kaggle(self) -> bool:
        return self.hardware.gpu == "2xT4"

    @property
    def processes(self) -> int:
        return self.hardware.processes

    @property
    def gpus_per_node(self) -> int:
        return self.hardware.gpus_per_node

    @property
    def sharded(self) -> bool:
        return self.processes > 1 and self.hardware.strategy == "fsdp"

    @property
    def precision(self) -> str:
        """The compute type that the user asked for, by either of two options, or "auto"."""
        if self.training.mixed_precision != "auto":
            return {"fp16": "float16", "bf16": "bfloat16", "none": "float32"}[self.training.mixed_precision]
        key = "quantization.bnb_4bit_compute_dtype"
        return self.get(key) if self.applies(key) else "auto"

    def changes(self) -> dict[str, Any]:
        """The values that are not the method's default, by dotted key."""
        return {
            key: self.get(key)
            for key, option in OPTIONS.items()
            if self.get(key) != option.default_for(self.method)
        }

    def to_dict(self) -> dict[str, Any]:
        """Every value, so that a stored recipe means the same after a default has changed."""
        return self.model_dump(mode="json")

    def to_yaml(self) -> str:
        return dump_yaml(self.to_dict())

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, ensure_ascii=False) + "\n"

    def save(self, path: str | Path) -> None:
        """Write JSON to a .json path, and YAML to any other."""
        path = Path(path)
        path.write_text(
            self.to_json() if path.suffix.lower() == ".json" else self.to_yaml(), encoding="utf-8"
        )


def parse_recipe(document: object, overrides: Overrides = ()) -> tuple[Recipe, list[Problem]]:
    """The recipe of a nested or dotted mapping, and a notice for each old name in it."""
    fields, notices = read_fields(document, overrides)
    return Recipe.model_construct(None, **fields), notices


def _fields_with_warnings(document: object, overrides: Overrides) -> dict[str, object]:
    fields, notices = read_fields(document, overrides)
    for notice in notices:
        warnings.warn(str(notice), stacklevel=3)
    return fields
