"""What the app knows of a data source, and what a task needs of it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Literal, NamedTuple

from lora_kit.io.notes import Note, count_of, list_numbers
from lora_kit.io.options import MAX_EVAL_ROWS, PASSAGE_TOKENS, RESOLUTION, FileOptions, ReadOptions
from lora_kit.io.table import Progress
from lora_kit.io.types import Shape
from lora_kit.kinds.dataset import Dataset, DocumentFacts
from lora_kit.kinds.kind import Kind
from lora_kit.kinds.known import KINDS, kind_of

from ..recipe import DataOptions, Fix, Problem

__all__ = ["PASSAGE_TOKENS", "DocumentFacts", "Progress", "Shape", "count_of", "list_numbers"]

FILE_OPTIONS = tuple(vars(FileOptions()))
COLUMN_OPTIONS = ("format", "prompt_column", "response_column", "prompt_template", "media_column")
# Evaluation data has its own of these, which stand in for the training data's where they are set.
EVAL_OPTIONS = (*FILE_OPTIONS, "prompt_column", "response_column", "prompt_template")


class DataNeeds(NamedTuple):
    """What a task needs of its data. ReadOptions describes most of these."""

    shapes: tuple[Shape, ...] = ("messages", "text")
    split_word: str = "sft"
    needs_answer: bool = False
    keep_columns: bool = False
    evaluation_rows: int = MAX_EVAL_ROWS  # The most that are measured.
    passage_tokens: int = PASSAGE_TOKENS
    wants_passages: bool | None = None
    resolution: int = RESOLUTION
    kind_name: str = ""  # Where several kinds have these shapes, and the first is not meant.
    labels: tuple[str, ...] = ()

    @property
    def kind(self) -> Kind:
        return KINDS.get(self.kind_name) or next(
            kind for kind in KINDS.values() if kind.shapes == self.shapes
        )


CHATS_OR_TEXT = DataNeeds()


def read_options(data: DataOptions, needs: DataNeeds, evaluation: bool = False) -> ReadOptions:
    """For all of a source's rows. The app samples later, so that a new seed does not read the file again."""
    values = {name: getattr(data, name) for name in (*FILE_OPTIONS, *COLUMN_OPTIONS)}
    own = {name: getattr(data, f"eval_{name}") for name in EVAL_OPTIONS if evaluation}
    own = {name: value for name, value in own.items() if value not in ("", "same")}
    named = [name for name in ("prompt_column", "response_column") if values[name]]
    return ReadOptions(
        **(values | own),
        kind=needs.kind.name,
        needs_answer=needs.needs_answer,
        keep_columns=needs.keep_columns,
        keep_records=False,  # Columns that are not read must not travel with a notebook.
        labels=() if evaluation else needs.labels,
        passage_tokens=needs.passage_tokens,
        wants_passages=needs.wants_passages,
        split_word=needs.split_word,
        resolution=max(RESOLUTION, needs.resolution),
        evaluation=evaluation,
        inherited=tuple(name for name in named if evaluation and name not in own),
        max_test_rows=0 if data.eval_source else None,
    )


@dataclass(eq=False, repr=False)
class Source(Dataset):
    """`rows` are all of a file, the first of a Hub split, or none of a file that only the notebook opens."""

    kind: Literal["file", "hub", "private"] = "file"
    total: int | None = None
    test: "Source | None" = None
    is_own_test: bool = False  # Evaluation data that was found in the training data's file.
    may_hold_documents: bool = False  # Of a private file.
    # Of a Hub data set:
    config: str = ""
    split: str | None = None
    configs: tuple[str, ...] = ()
    splits: tuple[str, ...] = ()
    has_classes: bool = False  # Whether it declares its answers to be classes.
    mean_tokens: float | None = None
    max_tokens: int | None = None
    licence: str | None = None

    def with_rows_of(self, dataset: Dataset) -> "Source":
        """With what load_rows has found, after what is known already."""
        found = {field.name: getattr(dataset, field.name) for field in fields(Dataset)}
        # The check of the rewards names this lack, and can offer other rewards.
        notes = self.notes + [note for note in dataset.notes if note.code != "rewards_lack_answers"]
        test = None
        if dataset.test:
            test = Source(self.name, dataset.test.options, is_own_test=True).with_rows_of(dataset.test)
        total = len(dataset.rows) if dataset.mapping and self.kind == "file" else self.total
        return replace(
            replace(self, **found), name=self.name, options=self.options, notes=notes, test=test, total=total
        )

    @property
    def key(self) -> str:
        """The option that names it."""
        return self._key_of("source")

    @property
    def problems(self) -> tuple[Problem, ...]:
        return tuple(map(self.as_problem, self.notes))

    @cached_property
    def faults(self) -> tuple[Problem, ...]:
        """Those of the rows themselves."""
        return tuple(map(self.as_problem, kind_of(self).check(self)))

    def as_problem(self, note: Note) -> Problem:
        """For evaluation data, the advice and the fixes name its own options."""
        message = note.message if note.option == "more_source" else f"{self.name}: {note.message}"
        if self.options.evaluation:
            message = re.sub(rf"\bdata\.({'|'.join(EVAL_OPTIONS)})\b", r"data.eval_\1", message)
        fixes = tuple(
            Fix(label, {self._key_of(option): value for option, value in changes.items()})
            for label, changes in note.choices.items()
        )
        key = self._key_of(note.option)
        return Problem(note.level, key, message, fixes, code=note.code, rows=note.rows)

    def _key_of(self, option: str) -> str:
        if option == "labels":
            return "classify.labels"
        is_own = self.options.evaluation and option in ("source", "split", *EVAL_OPTIONS)
        return f"data.eval_{option}" if is_own else f"data.{option}"

    @property
    def address(self) -> dict[str, str]:
        """Of a Hub data set, as load_dataset takes it."""
        parts = {
            "path": self.name,
            "name": "" if self.config == "default" else self.config,
            "split": self.split,
        }
        return {name: value for name, value in parts.items() if value}

    @property
    def column_arguments(self) -> dict[str, object]:
        """The arguments of the notebook's load_rows that its user may want to change."""
        return {
            name: value for name, value in self.settled_options.changes().items() if name in COLUMN_OPTIONS
        }

    @property
    def other_arguments(self) -> dict[str, object]:
        """Its other arguments that are not at their default, and that bear on this source."""
        names = ["needs_answer", "keep_columns", "inherited"]
        if self.kind == "private":
            names += [*FILE_OPTIONS, "evaluation", "wants_passages"]
        elif not self.split:
            names += ["evaluation", "split_word"]
        return {name: value for name, value in self.options.changes().items() if name in names}


def about_rows(source: Source, numbers: Sequence[int], fault: str) -> str:
    return f"{source.name}: {source.rows_with(numbers, fault)}"
