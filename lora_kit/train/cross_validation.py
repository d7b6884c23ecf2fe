"""Measuring a small classifier on all of its rows, since a few held-out ones say little."""

from contextlib import redirect_stdout
from io import StringIO

from transformers import Trainer

from ..evaluate.metric import Outcome
from ..evaluate.remembering import FOLDS_FILE, remembered
from ..io.types import Row
from ..tasks.classification import ClassificationTask
from .brief_runs import briefly, copy_weights, restore_weights
from .runs import Run
from .schedule import CROSS_VALIDATION_FOLDS, suits_cross_validation


def cross_validate(trainer: Trainer, run: Run, task: ClassificationTask) -> None:
    """Measure on the training rows too, each part with a model that was trained afresh on all the other rows.

    The report then covers every row. It does nothing from 200 rows on, for a large model, or for a number.
    The saved adapter stays as it is. A run that is finished already keeps its scores.
    """
    model, rows = trainer.model, len(task.train_rows) + len(task.eval_rows)
    if not (task.tuning and suits_cross_validation(rows, model.num_parameters())):
        return
    if any(row.get("labelled_by") for row in task.train_rows):  # Those labels were made from the others.
        return
    saved, folds = copy_weights(model), split_folds(task)

    def measure() -> Outcome:
        print(f"Few rows are held out, so {CROSS_VALIDATION_FOLDS} more trainings measure on all the others.")
        with redirect_stdout(StringIO()):
            sides = [side for fold in folds for side in measure_fold(trainer, run, task, *fold)]
        # The file holds one outcome, so they travel as its baselines.
        return Outcome(None, [], {}, baselines={str(at): side for at, side in enumerate(sides)})

    try:
        kept = remembered(run.folder, model, [run.identity, folds], measure, FOLDS_FILE)
    finally:
        restore_weights(model.eval(), saved)
    sides = list(kept.baselines.values())
    run.folds = list(zip(sides[::2], sides[1::2], strict=True))


def split_folds(task: ClassificationTask) -> list[tuple[list[Row], list[Row]]]:
    """Each fold's rows to learn and to measure on. A text with copies is measured once, and none is learned."""
    identify, expected = task.classifier.identify, task.targets.expected
    known = [row for row in (*task.train_rows, *task.eval_rows) if task.targets.value_of(row) is not None]
    distinct = sorted({identify(row): row for row in task.train_rows}.values(), key=expected)
    folds = []
    for fold in range(CROSS_VALIDATION_FOLDS):
        measured = distinct[fold::CROSS_VALIDATION_FOLDS]
        texts = set(map(identify, measured))
        folds.append(([row for row in known if identify(row) not in texts], measured))
    return [(learned, measured) for learned, measured in folds if learned and measured]


def measure_fold(
    trainer: Trainer, run: Run, task: ClassificationTask, learned: list[Row], measured: list[Row]
) -> tuple[Outcome, Outcome]:
    model, fold = trainer.model, task.with_rows(learned, measured)
    restore_weights(model, task.fresh_weights)
    before = fold.measure_before(model)
    fold.start_head(model)
    with briefly(
        trainer, fold.without_left_out(fold.dataset(fold.train_data)), max_steps=run.progress["steps"]
    ):
        trainer.train()
    fold.finish(model)
    return before, fold.measure(model)
