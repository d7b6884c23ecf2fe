"""Putting together the rows that are most worth a person's time."""

from transformers import PreTrainedModel

from ..evaluate.metric import Outcome
from ..export.spreadsheets import write_csv
from ..io.label_names import FROM_NAME
from ..io.review_columns import LABELLED_BY, MODEL_LABEL
from ..kinds.dataset import Dataset
from ..kinds.holding_out import stable_key
from ..runtime.process import is_main
from ..tasks.task import Task
from ..train.models import evaluating
from ..train.runs import Run
from .sheet import Sheet, ToReview

SPOT_CHECKS = 10
SPOT_CHECK = "It is held out, and was drawn at random. Checking such rows keeps the verdict unbiased."


def write_review(
    run: Run,
    task: Task,
    model: PreTrainedModel,
    after: Outcome,
    dataset: Dataset,
    unlabelled: list[ToReview] | None = None,
) -> None:
    """Write review.csv: the `unlabelled` rows that label_rows chose, doubtful answers, and a random few.

    For labels, review.xlsx offers them in a drop-down. model_labels.csv lists the rows that no person labelled.
    """
    with evaluating(model, task.env.dtype):
        doubted = task.doubt_rows(model, after)
    if doubted is None or not is_main():
        return
    sheet, listed = Sheet(dataset, task.env.columns), dict[str, ToReview]()
    answered = zip(task.eval_rows[:SPOT_CHECKS], after.answers, strict=False)  # Held-out rows are shuffled.
    for each in [
        *(unlabelled or ()),
        *doubted,
        *(ToReview(row, said.text, SPOT_CHECK) for row, said in answered),
    ]:
        if sheet.has(each.row):  # A correction could not reach the rows of an evaluation file.
            listed.setdefault(stable_key(each.row), each)
    if listed:
        sheet.write_review(run.folder, list(listed.values()), task.label_choices())
        print(
            f"review.csv lists {len(listed):,} rows to look at, the most useful first. Fill in or correct its "
            f"column {sheet.answer_column!r}, and bring it back with this notebook."
        )
    if drafted := [row for row in task.train_rows if row.get("labelled_by", FROM_NAME) != FROM_NAME]:
        marks = [f"model-labelled: {row['labelled_by']}" for row in drafted]
        sheet.answer_column = MODEL_LABEL
        write_csv(run.folder / "model_labels.csv", *sheet.table(drafted, {LABELLED_BY: marks}))
