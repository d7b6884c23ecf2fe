"""The data layer as it was released, when it took the whole recipe or the name of a method."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

from ..data.encoding import Encoded
from ..data.lengths import Lengths
from ..data.records import Progress, Source, recognition_arguments
from ..data.report import DataFacts, Selection
from ..helpers.tokens.encoders import RowEncoder, Seq2SeqEncoder
from ..plan.facts import data_needs, read_data
from ..recipe import Problem, Recipe
from ..tasks import _reward_checks, find_task, sft
from ..tasks import seq2seq as seq2seq_task

ANSWER_REWARDS = _reward_checks.ANSWER_REWARDS


class Needs(NamedTuple):
    method: str = "sft"
    needs_answer: bool = False
    keep_columns: bool = False

    @classmethod
    def of(cls, recipe: Recipe) -> "Needs":
        needs = data_needs(find_task(recipe.method), recipe)
        return cls(recipe.method, needs.needs_answer, needs.keep_columns)

    @property
    def shapes(self) -> tuple[str, ...]:
        return find_task(self.method).shapes

    @property
    def split_word(self) -> str:
        return find_task(self.method).split_word

    @property
    def arguments(self) -> dict[str, Any]:
        """With this, `shapes` and `split_word`, it serves wherever a DataNeeds does."""
        needs = data_needs(find_task(self.method), Recipe())
        return needs._replace(needs_answer=self.needs_answer, keep_columns=self.keep_columns).arguments


SUPERVISED = Needs()


def shape_arguments(recipe: Recipe) -> dict[str, Any]:
    return recognition_arguments(recipe.data, data_needs(find_task(recipe.method), recipe))


@dataclass(frozen=True, eq=False, init=False)
class DataReport(DataFacts):
    method: str = "sft"

    def __init__(
        self,
        selection: Selection,
        system_prompt: str,
        encoder: RowEncoder | None,
        lengths: Lengths | None,
        problems: tuple[Problem, ...],
        method: str = "sft",
        completion_length: int = 0,
        **newer: Any,
    ) -> None:
        newer |= {"pair_headings": find_task(method).pair_headings, "completion_length": completion_length}
        super().__init__(selection, system_prompt, encoder, lengths, problems, **newer)
        object.__setattr__(self, "method", method)


def as_report(data: DataFacts, method: str) -> DataReport:
    return DataReport(method=method, **{field.name: getattr(data, field.name) for field in fields(data)})


def report_data(
    recipe: Recipe, model_id: str | None, progress: Progress | None = None, seq2seq: bool = False
) -> DataReport:
    task = find_task(recipe.method)
    if seq2seq:
        task = replace(task, encoder=seq2seq_task.TASK.encoder)
    return as_report(read_data(task, recipe, model_id, progress), recipe.method)


def check_template(
    source: Source, encoder: RowEncoder, lengths: Lengths, own_template: bool, system_prompt: str
) -> Iterable[Problem]:
    is_seq2seq = isinstance(encoder, Seq2SeqEncoder) and source.shape != "text"
    task = seq2seq_task.TASK if is_seq2seq else sft.TASK
    return task.encoder.check(Encoded(source, encoder, lengths, own_template, system_prompt))
