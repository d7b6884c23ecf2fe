"""The rows that a recipe takes from its sources, and how they travel to the notebook."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from lora_kit.io.earlier_run import Prediction
from lora_kit.io.embedded_data import PackedRows
from lora_kit.io.label_names import is_unlabelled
from lora_kit.io.options import MAX_EVAL_ROWS
from lora_kit.io.overlap import find_overlap
from lora_kit.io.rows import sample_rows
from lora_kit.io.types import NewRow, Row
from lora_kit.kinds.holding_out import choose_sections, count_held_out
from lora_kit.kinds.known import kind_of
from lora_kit.kinds.splitting import find_sides, pack_sides
from lora_kit.media.store import media_of

from ..recipe import Fix, Problem
from .cache import remembered
from .packed import TEST_PART
from .records import Source, about_rows

EMBED_BYTES = 2_000_000  # Compressed rows up to this size travel inside the notebook.
HARMLESS_IN_EVALUATION = (
    "garbled_text",
    "weight_ignored",
    "identical_pair",
    "contradicting_rows",
    "turn_inside_answer",
)


@dataclass(frozen=True, eq=False)
class Selection:
    """The rows that a recipe takes from its sources. Of a Hub data set, only the first are known."""

    train: Source
    evaluation: Source | None
    limit: int | None
    rows: list[Row]
    numbers: list[int]
    evaluation_rows: list[Row]
    problems: tuple[Problem, ...]
    embeds: bool = True  # False: the rows go into the second file, however few they are.
    new_rows: list[NewRow] = field(default_factory=list)  # For the trained model to answer.
    new_rows_name: str = ""
    new_rows_arguments: Mapping[str, object] = field(default_factory=dict)  # Where the notebook reads them.
    evaluation_limit: int = MAX_EVAL_ROWS
    new_media: Mapping[str, bytes] = field(default_factory=dict, repr=False)  # Those of `new_rows`, by key.
    passages: list[Row] = field(default_factory=list)  # More for a search to look among.
    seed: int = 0
    overlap: int = 0  # Those of `rows` that the notebook leaves out, since the evaluation data has them.
    has_more: bool = False  # Whether further files have joined `rows`.
    earlier: Sequence[Prediction] = ()  # The held-out answers of the run to compare with.
    # The same two, where only the notebook opens them.
    more_files: tuple[str, ...] = ()
    earlier_file: str = ""

    @property
    def count(self) -> int | None:
        """Rows in use, the held-out ones included. None when only the notebook will know."""
        known = [size for size in (self.limit, self.train.total) if size is not None]
        return min(known, default=None)

    @cached_property
    def held_out(self) -> int | None:
        if self.evaluation:
            return (
                None if self.evaluation.total is None else min(self.evaluation.total, self.evaluation_limit)
            )
        if self.train.passage_tokens:  # Questions are held out once they are written.
            return (
                len(choose_sections(self.rows, self.seed))
                if self.rows and self.train.shape == "text"
                else None
            )
        if self.train.kind == "file" and (self.train.sides or self.earlier):
            return sum(
                find_sides(replace(self.train, rows=self.rows), self.seed, "auto", self.earlier).values()
            )
        if self.count is None:
            return None
        return count_held_out(self.count - self.unlabelled, self.train.shape == "classes")

    @cached_property
    def unlabelled(self) -> int:
        """Those of `rows` that have no label."""
        return sum(map(is_unlabelled, self.rows)) if self.train.shape == "classes" else 0

    @property
    def carries_sides(self) -> bool:
        return self.has_more or bool(self.train.sides)

    @property
    def training_count(self) -> int | None:
        if self.count is None:
            return None
        return self.count - (self.overlap if self.evaluation else self.held_out or 0)

    @property
    def may_hold_documents(self) -> bool:
        """Whether the notebook needs the packages that read documents."""
        return any(source.may_hold_documents for source in (self.train, self.evaluation) if source)

    @property
    def evaluation_part(self) -> str:
        """What the evaluation rows are called among those that travel."""
        return TEST_PART if self.evaluation and self.evaluation.is_own_test else "evaluation"

    @cached_property
    def packed(self) -> PackedRows | None:
        """The rows read from files, compressed. None when no file was read."""
        parts: dict[str, Sequence[Row | NewRow]] = {"train": self.rows} if self.train.kind == "file" else {}
        if self.evaluation and self.evaluation.kind == "file":
            parts[self.evaluation_part] = self.evaluation_rows
        if self.new_rows:
            parts["predict"] = self.new_rows
        if self.passages:
            parts["passages"] = self.passages
        others: dict[str, Sequence[Mapping[str, object]]] = {}
        if self.carries_sides:
            others["more"] = [pack_sides(self.train.sides)]
        if self.earlier:
            others["earlier"] = self.earlier
        return PackedRows({**parts, **others}, self._media_of(parts)) if parts or others else None

    def _media_of(self, parts: Mapping[str, Sequence[Row | NewRow]]) -> Iterator[tuple[str, bytes]] | None:
        """The files that these rows refer to, each once."""
        stores = [self.train.media, self.evaluation.media if self.evaluation else {}, self.new_media]
        rows = (row for part in parts.values() for row in part) if any(stores) else ()
        keys = dict.fromkeys(each["key"] for row in rows for each in media_of(row.get("messages", ())))
        return ((key, next(store[key] for store in stores if key in store)) for key in keys) if keys else None

    @property
    def second_file(self) -> str | None:
        """The name of the file that carries rows too large for the notebook."""
        if self.packed and (not self.embeds or self.packed.size > EMBED_BYTES):
            return f"data-{self.packed.checksum[:10]}.json.gz"
        return None

    def in_second_file(self) -> "Selection":
        apart = replace(self, embeds=False)
        vars(apart)["packed"] = self.packed  # Compressed once.
        return apart


@remembered(8)
def select_rows(
    train: Source, evaluation: Source | None, limit: int | None, seed: int, evaluation_limit: int
) -> Selection:
    problems = list(train.problems)
    # Choosing the training file's columns also settles an evaluation file that has the same.
    if evaluation and (train.mapping or not train.columns or train.columns != evaluation.columns):
        problems += evaluation.problems
    problems += train.faults
    problems += (
        fault
        for fault in (evaluation.faults if evaluation else ())
        if fault.code not in HARMLESS_IN_EVALUATION
    )
    rows, numbers = sample_rows(train.rows, limit, seed), sample_rows(train.numbers, limit, seed)
    measured = sample_rows(evaluation.rows, evaluation_limit, seed) if evaluation else []
    return Selection(
        train,
        evaluation,
        limit,
        rows,
        numbers,
        measured,
        tuple(problems),
        evaluation_limit=evaluation_limit,
        seed=seed,
    )


@remembered(8)
def with_labels_merged(selection: Selection, answers: str, separator: str) -> Selection:
    train, evaluation = selection.train, selection.evaluation
    is_alike = not evaluation or evaluation.shape in (None, train.shape)
    if not (selection.rows and is_alike and kind_of(train).may_have_labels):
        return selection
    rows, measured, remark = kind_of(train).merge_labels(
        selection.rows, selection.evaluation_rows, answers, separator
    )
    if not remark:
        return selection
    fix = Fix("Keep them apart", {"data.merge_labels": False})
    notice = Problem("notice", "data.merge_labels", remark, (fix,), code="labels_merged")
    return replace(selection, rows=rows, evaluation_rows=measured, problems=(*selection.problems, notice))


@remembered(8)
def with_overlap_counted(selection: Selection) -> Selection:
    """The notebook takes these rows out, since only it has every row of a Hub data set."""
    train, evaluation = selection.train, selection.evaluation
    if not evaluation or not selection.evaluation_rows:
        return selection
    if not (overlap := find_overlap(selection.rows, selection.evaluation_rows)):
        return selection
    if len(overlap) == selection.count:
        message = f"Every row of {train.name} is in the evaluation data too, so none is left to train on."
        fix = Fix("Hold out rows", {"data.eval_source": ""})
        error = Problem("error", "data.eval_source", message, (fix,), code="all_rows_overlap")
        return replace(selection, problems=(*selection.problems, error))
    numbers = [selection.numbers[at] for at in sorted(overlap)]
    message = about_rows(train, numbers, f"the content or the prompt of a row of {evaluation.name}")
    notice = Problem(
        "notice",
        "data.eval_source",
        f"{message} They are measured on, and not trained on.",
        code="rows_overlap",
        rows=numbers,
    )
    return replace(selection, overlap=len(overlap), problems=(*selection.problems, notice))
