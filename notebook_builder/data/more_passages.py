"""The passages that a search has beside those of its rows."""

import os
from dataclasses import replace
from pathlib import Path

from lora_kit.io.notes import Note
from lora_kit.io.table import FileError
from lora_kit.kinds.loading import load_rows

from ..recipe import Problem
from .cache import content_key, remembered
from .packed import carried_table, holds_packed_rows, read_parts
from .report import DataFacts
from .selection import Selection
from .source import local_path

KEY = "documents.more_passages"


def with_more_passages(facts: DataFacts, place: str, private: bool, tokens: int) -> DataFacts:
    path, selection = local_path(place), facts.selection
    if private:
        notes = [Note("private_file", "Only the notebook opens this file, so its passages were not checked.")]
    elif os.path.exists(path):  # noqa: PTH110 (Path.exists raises for a very long name)
        selection, notes = _select(selection, path, tokens)
    else:
        notes = [Note("no_such_file", "There is no such file. Check the path.", level="error")]
    problems = (Problem(note.level, KEY, f"{path.name}: {note.message}", code=note.code) for note in notes)
    return replace(
        facts,
        selection=selection,
        problems=(*facts.problems, *problems),
        paths=(*facts.paths, (KEY, path.absolute())),
    )


@remembered(4, key=lambda selection, path, tokens: (selection, content_key(path), tokens))
def _select(selection: Selection, path: Path, tokens: int) -> tuple[Selection, list[Note]]:
    try:
        source = carried_table(read_parts(path), "passages") if holds_packed_rows(path) else path
    except FileError as error:
        return selection, [error.note]
    dataset = load_rows(source, "corpus", quiet=True, passage_tokens=tokens, wants_passages=True)
    if dataset.media:
        return selection, [Note("wrong_shape", "It holds images or audio, and no passages.", level="error")]
    return replace(selection, passages=dataset.rows), dataset.notes
