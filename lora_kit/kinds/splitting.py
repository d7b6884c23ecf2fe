"""From loaded data to the rows to train on and the rows to measure on."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypedDict

from ..io.answer_kinds import question_of
from ..io.earlier_run import Prediction, answers_by_prompt, prompt_key
from ..io.label_names import is_unlabelled
from ..io.overlap import without_overlap
from ..io.rows import add_system_prompt
from ..io.targets import TargetError
from ..io.types import Row
from ..media.store import media_of, with_names
from .dataset import Dataset
from .documents import Documents
from .holding_out import MIN_ROWS_TO_SPLIT, NO_COMPARISON, Parts, count_held_out, keep_sides, stable_key
from .kind import Kind
from .known import kind_of


class Sides(TypedDict):
    """The stable_key of each row that an earlier notebook held out, and of each that it trained on."""

    held_out: list[str]
    train: list[str]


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
    sides: Sequence[Sides] = (),
    earlier: Sequence[Prediction] = (),
) -> Split:
    """Give `train_rows, eval_rows` from what load_rows read, and print how many there are.

    The evaluation rows are those of `eval_dataset`, or else of a test folder, and training leaves out any row that
    they have too. Without either, about a tenth of the rows is held out: at most 200, or 1,000 for a classifier.
    `system_prompt` starts each conversation that has none. `answers` is the kind of answer, or a classifier's
    problem type; where they are labels, each label gives its share. With `merge_labels`, labels that differ only
    in case or spacing become one. A row stays on the side that `sides` names, and is held out if the `earlier` run
    answered it. Rows without a label are in neither part: see label_rows.
    """
    kind, measured = kind_of(dataset), eval_dataset or dataset.test
    rows, eval_rows = labelled_rows(dataset), measured.rows if measured else []
    if merge_labels and kind.may_have_labels:
        rows, eval_rows, remark = kind.merge_labels(rows, eval_rows, answers, label_separator)
        if remark:
            print(remark)
    if answers == "auto" and kind.may_have_labels:
        answers = kind.find_answers(rows, label_separator)
        print(f"The kind of answer: {answers}")
    if not measured:
        pinned = dataset.sides | {
            key: held_out for each in sides for key, held_out in unpack_sides(each).items()
        }
        count, (rows, eval_rows) = len(rows), hold_out(kind, rows, seed, answers, pinned, earlier)
        if not has_passages(dataset):
            explain_hold_out(count, len(rows), len(eval_rows))
    rows, eval_rows = add_system_prompt(rows, system_prompt), add_system_prompt(eval_rows, system_prompt)
    if measured:
        rows = without_overlap(rows, eval_rows)
    print(f"{len(rows):,} rows to train on, {len(eval_rows):,} to measure on.")
    return Split(rows, eval_rows, answers)


def labelled_rows(dataset: Dataset) -> list[Row]:
    return (
        [row for row in dataset.rows if not is_unlabelled(row)]
        if dataset.shape == "classes"
        else dataset.rows
    )


def has_passages(dataset: Dataset) -> bool:
    """Or questions about them. Those are held out in their own way."""
    return isinstance(kind_of(dataset), Documents) or any("section" in row for row in dataset.rows[:1])


def explain_hold_out(rows: int, trained: int, held_out: int) -> None:
    if not held_out:
        print(f"No rows are held out: that takes {MIN_ROWS_TO_SPLIT} rows, not all alike. {NO_COMPARISON}")
    if repeats := rows - trained - held_out:
        print(f"Left out {repeats:,} copies of held-out rows.")


def hold_out(
    kind: Kind,
    rows: list[Row],
    seed: int,
    answers: str,
    sides: Mapping[str, bool],
    earlier: Sequence[Prediction],
) -> Parts:
    prompts = answers_by_prompt(earlier).keys()
    answered = [row for row in rows if "messages" in row and prompts & prompts_shown(row)] if prompts else []
    # Far more than are held out were cross-validated, or share a few prompts.
    if len(answered) <= 2 * count_held_out(len(rows), by_head=True):
        sides = {**dict.fromkeys(map(stable_key, answered), True), **sides}
    return keep_sides(rows, kind.hold_out(rows, seed, answers), sides, seed)


def prompts_shown(row: Row) -> set[str]:
    """The ways in which predictions.csv may name the row."""
    files = [each["name"] for each in media_of(row["messages"])]
    return set(map(prompt_key, [with_names(question_of(row), row), *files[:1]]))


def find_sides(dataset: Dataset, seed: int, answers: str, earlier: Sequence[Prediction]) -> dict[str, bool]:
    """By stable_key, whether split holds a row out. A prompt that it puts on both sides is not among them."""
    kind, rows = kind_of(dataset), labelled_rows(dataset)
    if not rows or has_passages(dataset):
        return dict(dataset.sides)
    if kind.may_have_labels:
        rows = kind.merge_labels(rows, [], answers, "auto").rows
        with suppress(TargetError):
            answers = kind.find_answers(rows, "auto") if answers == "auto" else answers
    trained, held_out = (
        set(map(stable_key, part)) for part in hold_out(kind, rows, seed, answers, dataset.sides, earlier)
    )
    return {key: key in held_out for key in sorted(trained ^ held_out)}


def pack_sides(sides: Mapping[str, bool]) -> Sides:
    return Sides(
        held_out=sorted(key for key in sides if sides[key]),
        train=sorted(key for key in sides if not sides[key]),
    )


def unpack_sides(sides: Sides) -> dict[str, bool]:
    return dict.fromkeys(sides["train"], False) | dict.fromkeys(sides["held_out"], True)
