"""Workloads that tasks share: the rows' lengths, and what follows from the kind of their answers."""

import math
from dataclasses import replace
from statistics import NormalDist

from lora_kit.evaluate.grading import METRICS_BY_KIND, OVERLAP
from lora_kit.review.amounts import REVIEWED
from lora_kit.train.schedule import choose_rate

from ..data.answers import AnswerFacts, inspect_answers
from ..data.lengths import messages_of
from ..data.report import DataFacts, Selection
from ..plan.decision import Choice
from ..plan.workload import Workload
from ..recipe import Recipe


def workload_of_rows(data: DataFacts) -> Workload:
    """Measured where the rows and the tokenizer were seen, and guessed elsewhere. A pair counts once."""
    workload, measured = _lengths_of_rows(data), data.lengths
    if data.is_text:
        return workload
    if measured and measured.sequences:
        return replace(workload, sharing=measured.sharing, has_turns=measured.has_turns)
    has_prefix = (
        "chosen" in row or "tools" in row or messages_of(row)[0]["role"] == "system"
        for row in data.selection.rows[:1]
        if messages_of(row)
    )
    return replace(workload, may_share=bool(data.system_prompt) or any(has_prefix))


def _lengths_of_rows(data: DataFacts) -> Workload:
    selection, measured = data.selection, data.lengths
    count = selection.training_count or 1000
    if measured and measured.sequences:
        if not measured.paired:
            count = max(1, round(count * len(measured.sequences) / measured.rows))
        return Workload(measured.for_planning(), count, data.is_text, data.lengths_are_final)
    if selection.rows and selection.train.shape:
        return Workload(data.guess_lengths(), count, data.is_text, final=False)
    # Lengths of instruction data are close to log-normal.
    mean, normal = selection.train.mean_tokens or 300, NormalDist(-0.32, 0.8)
    lengths = [round(mean * math.exp(normal.inv_cdf((index + 0.5) / 100))) for index in range(100)]
    return Workload(lengths, count, data.is_text, final=False)


def answers_of(selection: Selection, recipe: Recipe) -> AnswerFacts:
    return inspect_answers(selection, None if recipe.data.answer_kind == "auto" else recipe.data.answer_kind)


def rows_with_answers(data: DataFacts, recipe: Recipe) -> Workload:
    workload = with_answers(workload_of_rows(data), answers_of(data.selection, recipe))
    can_come_back = data.selection.train.kind != "hub"
    return with_review(workload) if can_come_back and workload.answer_kind in (*REVIEWED, None) else workload


def with_review(workload: Workload) -> Workload:
    """For labels there is a workbook too, which needs a package."""
    workbook = ["private_file"] * ("labels" in workload.extras)
    return replace(workload, reviews=True, extras=(*workload.extras, *workbook))


def with_answers(workload: Workload, answers: AnswerFacts) -> Workload:
    """Their kind decides how long and how fast to train, and which packages the answers and metrics need."""
    kind = answers.kind

    def learning_rate(steps: int, scale: float) -> Choice:
        # Whether JSON swaps its values, at a lower rate, depends on all the rows.
        is_open = kind is None or (kind == "json" and not workload.final)
        return Choice(*choose_rate(kind or "long_text", steps, scale, answers.needs), provisional=is_open)

    extras = {
        "json": kind in ("json", None),
        "labels": kind in ("labels", None),
        "overlap": kind is None or OVERLAP in METRICS_BY_KIND.get(kind, ()),
    }
    return replace(
        workload,
        answers=answers,
        answer_kind=kind,
        labels=answers.labels,
        needs=answers.needs,
        learning_rate=learning_rate,
        validates=True,
        last_pass=True,
        extras=(*(name for name in extras if extras[name]), *workload.extras),
    )
