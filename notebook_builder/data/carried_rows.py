"""The rows to answer of a reopened notebook, whose prompts are made already."""

from pathlib import Path
from typing import cast

from pydantic import BaseModel, JsonValue, TypeAdapter, ValidationError

from lora_kit.io.table import FileError
from lora_kit.io.types import NewRow, StoredValue

from .packed import read_parts


class CarriedRow(BaseModel):
    """A NewRow as a visitor's file must have it."""

    cells: dict[str, str]
    messages: list[dict[str, JsonValue]]
    note: str
    stored: dict[str, StoredValue] = {}
    tools: list[dict[str, JsonValue]] = []


def carried_new_rows(path: Path) -> list[NewRow]:
    try:
        rows = TypeAdapter(list[CarriedRow]).validate_python(read_parts(path).get("predict"))
    except (FileError, ValidationError):
        raise FileError("It holds a notebook's rows, but no whole ones to answer.") from None
    return [cast(NewRow, row.model_dump(exclude_unset=True)) for row in rows]
