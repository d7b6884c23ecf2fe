"""The corrections and further rows that join the training data, and the earlier run to compare with."""

import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from lora_kit.io.earlier_run import Prediction, read_predictions
from lora_kit.io.notes import Note
from lora_kit.io.table import FileError
from lora_kit.kinds.splitting import find_sides
from lora_kit.review.more_files import merge_files

from ..recipe import DataOptions, Problem
from .cache import content_key, remembered
from .media import new_store
from .packed import carried_predictions, holds_packed_rows, read_parts
from .records import Source
from .selection import Selection
from .source import local_path

MORE, EARLIER = "data.more_source", "data.earlier_run"
NO_SUCH_FILE = "There is no such file. Check the path."


class Earlier(NamedTuple):
    predictions: tuple[tuple[str, str], ...] = ()  # Each prompt with its answer.
    problems: tuple[Problem, ...] = ()

    @property
    def listed(self) -> list[Prediction]:
        return [Prediction(prompt=prompt, answer=answer) for prompt, answer in self.predictions]


def more_places(data: DataOptions) -> list[str]:
    return [line.strip() for line in data.more_source.splitlines() if line.strip()]


def read_earlier(data: DataOptions) -> Earlier:
    """Nothing, where only the notebook opens the file."""
    if not data.earlier_run or data.read_in_notebook:
        return Earlier()
    return _read_earlier(local_path(data.earlier_run))


@remembered(4, key=content_key)
def _read_earlier(path: Path) -> Earlier:
    try:
        if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises for a very long name)
            raise FileError("no_such_file", NO_SUCH_FILE)
        found = carried_predictions(read_parts(path)) if holds_packed_rows(path) else read_predictions(path)
    except FileError as error:
        return Earlier(problems=(Problem("error", EARLIER, f"{path.name}: {error}", code=error.note.code),))
    return Earlier(tuple((each["prompt"], each["answer"]) for each in found))


def with_more_rows(train: Source, data: DataOptions, answers: str, earlier: Earlier) -> Source:
    """`answers` is the kind of answer or the problem type that the recipe names."""
    if not (places := more_places(data)) or data.read_in_notebook:
        return train
    is_reopened = holds_packed_rows(local_path(data.source)) if train.rows and train.kind == "file" else False
    return _merged(train, tuple(map(local_path, places)), is_reopened, data.seed, answers, earlier)


@remembered(4, key=lambda train, paths, *others: (train, tuple(map(content_key, paths)), *others))
def _merged(
    train: Source, paths: tuple[Path, ...], is_reopened: bool, seed: int, answers: str, earlier: Earlier
) -> Source:
    def refused(code: str, message: str) -> Source:
        return replace(train, notes=[*train.notes, Note(code, message, "more_source", "error")])

    if train.kind == "hub":
        message = (
            "These rows cannot join a Hub data set. Give the notebook that a review came from, or a file, "
            "as data.source."
        )
        return refused("more_rows_need_a_file", message)
    if missing := [path for path in paths if not os.path.exists(path)]:  # noqa: PTH110 (as above)
        return refused("no_such_file", f"{missing[0].name}: {NO_SUCH_FILE}")
    carried = list(filter(holds_packed_rows, paths))  # Such a notebook's rows have those changes already.
    if carried and not is_reopened:
        message = (
            f"{carried[0].name} came with a notebook, as a part of its rows. To correct other rows, give the "
            "file itself again. Or remove it."
        )
        return refused("corrections_already_merged", message)
    paths = tuple(path for path in paths if path not in carried)
    if not (paths and train.rows):
        return train
    merged = merge_files(
        train, paths, lambda rows: find_sides(rows, seed, answers, earlier.listed), new_store
    )
    merged.total = len(merged.rows)
    return merged


def with_earlier(selection: Selection, data: DataOptions, earlier: Earlier) -> Selection:
    """With the earlier answers that travel, or the files that only the notebook opens."""
    places = tuple(more_places(data))
    if not (places or data.earlier_run):
        return selection
    return _with_earlier(selection, earlier, places, data.earlier_run, data.read_in_notebook)


@remembered(8)
def _with_earlier(
    selection: Selection, earlier: Earlier, places: tuple[str, ...], run: str, private: bool
) -> Selection:
    if private:
        return replace(selection, more_files=places, earlier_file=run)
    problems = (*selection.problems, *earlier.problems)
    return replace(selection, earlier=earlier.listed, has_more=bool(places), problems=problems)
