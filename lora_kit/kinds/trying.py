"""Trying each way out that a note offers, so that only those are shown which lead to rows."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from ..io.notes import Note
from ..io.options import ReadOptions
from ..io.targets import TargetError, find_targets
from .dataset import Dataset
from .known import KINDS

MAX_TRIED = 12
MAX_STEPS = 2  # A choice of the text may lead to a choice of the labels.
COLUMN_OPTIONS = {"format", "prompt_column", "response_column", "prompt_template"}
Read = Callable[[ReadOptions], Dataset]  # Reads a sample of the records.


def with_tried_choices(note: Note, options: ReadOptions, read: Read) -> Note:
    choices = list(note.choices.items())[:MAX_TRIED]
    kept = {
        label: changes
        for label, changes in choices
        if changes.keys() - COLUMN_OPTIONS or leads_to_rows(options, changes, read)
    }
    return note._replace(choices=kept) if choices else note


def leads_to_rows(
    options: ReadOptions, changes: Mapping[str, object], read: Read, steps: int = MAX_STEPS
) -> bool:
    changed = replace(options, **changes)  # type: ignore[arg-type]
    if changed.format == "text":  # The user has then said that no answers are needed.
        changed = replace(changed, needs_answer=False)
    found = read(changed)
    if errors := [note for note in found.notes if note.level == "error"]:
        further = list(errors[0].choices.values())[:MAX_TRIED] if steps > 1 else []
        return any(leads_to_rows(changed, each, read, steps - 1) for each in further)
    try:
        if found.shape == "classes" and found.rows:
            find_targets(found.rows)
    except TargetError as error:
        return error.code == "ambiguous_commas"
    # Images and audio are read whatever the model, and it is the model that then has to change.
    return bool(found.rows) and found.shape in (*KINDS[options.kind].shapes, "image", "audio")
