"""The answers that an earlier run gave to its held-out rows."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

from ..export.spreadsheets import from_text_cell
from .archives import Archive
from .collection import Collection
from .embedded_data import find_outside
from .options import FileOptions
from .table import FileError

PREDICTIONS = "predictions.csv"


class Prediction(TypedDict):
    prompt: str
    answer: str


def read_predictions(path: Path) -> list[Prediction]:
    """From results.zip, an output folder, or their predictions.csv. Raises FileError."""
    alone = path.is_file() and path.suffix.lower() == ".csv"
    archive = Archive(path, whole=alone)
    names = [name for name in archive.sizes if alone or name.rpartition("/")[2] == PREDICTIONS]
    name = min(names, key=lambda each: each.count("/"), default="")
    table = Collection(archive).read_table(name, FileOptions(header_row=1)) if name else None
    if not table or not {"prompt", "expected", "answer"} <= {*table.columns}:
        message = f"It has no {PREDICTIONS} to compare with. Give the results.zip of a run that answered held-out rows."
        raise FileError("no_predictions", message, "earlier_run")
    cells = (
        (from_text_cell(str(record.get(part, ""))) for part in ("prompt", "answer"))
        for record in table.records
    )
    return [Prediction(prompt=prompt, answer=answer) for prompt, answer in cells]


def load_earlier_run(place: str, folder: Path | None = None) -> list[Prediction]:
    """Read the held-out answers of an earlier run's results.zip or output folder. Colab asks for a missing file.

    It must not lie in this run's output `folder`.
    """
    path = find_outside(place, folder)
    try:
        return read_predictions(path)
    except FileError as error:
        raise RuntimeError(f"{path.name}: {error}") from None


def prompt_key(prompt: str) -> str:
    """Case and spacing do not count, nor the brackets around the name of an image or a clip."""
    return re.sub(r"[\s\[\]]", "", prompt).casefold()


def answers_by_prompt(predictions: Sequence[Prediction]) -> dict[str, str]:
    return {prompt_key(each["prompt"]): each["answer"] for each in predictions}
