"""What is mended in the selected rows before they are trained on, each with a notice."""

from dataclasses import replace
from functools import lru_cache

from lora_kit.io.overlap import find_overlap
from lora_kit.io.spellings import merge_answer_spellings, merge_label_spellings

from ..recipe import Fix, Problem
from ..recipe.classifying import ClassifyOptions
from .records import about_rows
from .selection import Selection

KEEP_APART = Fix("Keep them apart", {"data.merge_labels": False})
HOLD_OUT = Fix("Hold out rows", {"data.eval_source": ""})


@lru_cache(maxsize=8)
def with_labels_merged(selection: Selection, answer_kind: str, classify: ClassifyOptions) -> Selection:
    train, evaluation = selection.train, selection.evaluation
    if not selection.rows or (evaluation and evaluation.shape not in (None, train.shape)):
        return selection
    rows, measured = selection.rows, selection.evaluation_rows
    notes: list[str] = []
    if train.shape == "classes":
        reading = classify.problem_type, classify.label_separator
        rows, measured = merge_label_spellings(rows, measured, *reading, note=notes.append)
    elif train.shape in ("messages", "pictures"):
        rows, measured = merge_answer_spellings(rows, measured, answer_kind, note=notes.append)
    if not notes:
        return selection
    notice = Problem("notice", "data.merge_labels", notes[0], (KEEP_APART,))
    return replace(selection, rows=rows, evaluation_rows=measured, problems=(*selection.problems, notice))


@lru_cache(maxsize=8)
def with_overlap_counted(selection: Selection) -> Selection:
    """The notebook takes these rows out, since only it has every row of a Hub data set."""
    train, evaluation = selection.train, selection.evaluation
    if not evaluation or not selection.evaluation_rows:
        return selection
    if not (overlap := find_overlap(selection.rows, selection.evaluation_rows)):
        return selection
    if len(overlap) == selection.count:
        message = f"Every row of {train.name} is in the evaluation data too, so none is left to train on."
        error = Problem("error", "data.eval_source", message, (HOLD_OUT,))
        return replace(selection, problems=(*selection.problems, error))
    numbers = [selection.numbers[at] for at in sorted(overlap)]
    message = about_rows(train, numbers, f"the content or the prompt of a row of {evaluation.name}")
    notice = Problem("notice", "data.eval_source", f"{message} They are measured on, and not trained on.")
    return replace(selection, overlap=len(overlap), problems=(*selection.problems, notice))
