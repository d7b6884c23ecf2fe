"""From loaded data to the rows to train on and the rows to measure on."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..io.overlap import without_overlap
from ..io.rows import add_system_prompt
from ..io.types import Row
from .dataset import Dataset
from .known import kind_of


@dataclass(frozen=True)
class Split:
    """It unpacks as the first two."""

    train_rows: list[Row]
    eval_rows: list[Row]
    answers: str  # The kind of answer, or a classifier's problem type.

    def __iter__(self) -> Iterator[list[Row]]:
        return iter((self.train_rows, self.eval_rows))


def split(
    dataset: Dataset,
    eval_dataset: Dataset | None = None,
    *,
    seed: int = 0,
    system_prompt: str = "",
    answers: str = "auto",
    merge_labels: bool = False,
    label_separator: str = "auto",
) -> Split:
    """Give `train_rows, eval_rows` from what load_rows read, and print how many there are.

    The evaluation rows are those of `eval_dataset`, or else of a test folder, and training leaves out any row that
    they have too. Without either, about a tenth of the rows is held out: at most 200, or 1,000 for a classifier.
    `system_prompt` starts each conversation that has none. `answers` is the kind of answer, or a classifier's
    problem type; where they are labels, each label gives its share. With `merge_labels`, labels that differ only
    in case or spacing become one.
    """
    kind, measured = kind_of(dataset), eval_dataset or dataset.test
    rows, eval_rows = dataset.rows, measured.rows if measured else []
    if merge_labels and kind.may_have_labels:
        rows, eval_rows, remark = kind.merge_labels(rows, eval_rows, answers, label_separator)
        if remark:
            print(remark)
    if answers == "auto" and kind.may_have_labels:
        answers = kind.find_answers(rows, label_separator)
        print(f"The kind of answer: {answers}")
    rows, eval_rows = add_system_prompt(rows, system_prompt), add_system_prompt(eval_rows, system_prompt)
    if measured:
        rows = without_overlap(rows, eval_rows)
    else:
        rows, eval_rows = kind.hold_out(rows, seed, answers)
    print(f"{len(rows):,} rows to train on, {len(eval_rows):,} to measure on.")
    return Split(rows, eval_rows, answers)
