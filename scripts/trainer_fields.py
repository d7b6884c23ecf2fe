"""Writes catalog/trainer_fields.json from the installed libraries. Run it after a pin has moved."""

import dataclasses
import json
import types
import typing
from pathlib import Path
from typing import Any

from notebook_builder.catalog import trainer_fields
from notebook_builder.tasks import TASKS

FILE = Path(trainer_fields.__file__).with_suffix(".json")


def literal_kinds(annotation: Any) -> list[str]:
    """The kinds of literal that the annotation allows. An object that no literal can give is left out."""
    origin, inner = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return list(dict.fromkeys(kind for member in inner for kind in literal_kinds(member)))
    if origin is typing.Literal:
        return [type(inner[0]).__name__]
    if origin in (list, tuple):
        return ["list[float]" if inner[0] is float else "list[str]"]
    if annotation is type(None):
        return ["None"]
    return [kind.__name__ for kind in (bool, int, float, str, dict) if kind is (origin or annotation)]


def describe(config_class: Any) -> dict[str, str]:
    described = {}
    for field in dataclasses.fields(config_class):
        if field.init:
            choices = " ".join(field.metadata.get("choices", ()))
            annotation = field.type
            if isinstance(annotation, str):  # sentence-transformers postpones its annotations.
                annotation = typing.get_type_hints(config_class)[field.name]
            described[field.name] = " ".join(literal_kinds(annotation)) + f": {choices}" * bool(choices)
    return described


def render() -> str:
    import sentence_transformers
    import transformers
    import trl

    common = describe(transformers.TrainingArguments)
    classes = {"TrainingArguments": common}
    for name in dict.fromkeys(task.config for task in TASKS if task.config not in classes):
        library = next(each for each in (transformers, trl, sentence_transformers) if name in dir(each))
        fields = describe(getattr(library, name))
        classes[name] = {field: text for field, text in fields.items() if common.get(field) != text}
    return json.dumps(classes, indent=1) + "\n"


if __name__ == "__main__":
    FILE.write_text(render(), encoding="utf-8")
