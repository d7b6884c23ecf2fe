"""What can be said of a classifier's labels, rows and options before it starts."""

from collections.abc import Collection, Iterator
from functools import lru_cache

from lora_kit.io.answer_kinds import last_answer
from lora_kit.io.targets import OneLabel, Quantity, SeveralLabels, read_quantity

from ..catalog.adapters import START_AFRESH
from ..data.heads import HeadFacts
from ..data.records import Source, count_of, list_numbers
from ..plan.checks.fixes import set_to_default
from ..plan.plan import Plan
from ..recipe import Fix, Problem
from ..recipe.problems import quote
from ._answer_checks import check_rare_labels, check_unseen_labels

PROBLEM_TYPE = "classify.problem_type"
AS_TYPE = {
    OneLabel: Fix("Take each value as one label", {PROBLEM_TYPE: OneLabel.problem_type}),
    SeveralLabels: Fix("Take them as several labels", {PROBLEM_TYPE: SeveralLabels.problem_type}),
    Quantity: Fix("Take them as numbers", {PROBLEM_TYPE: Quantity.problem_type}),
}
SKEWED = 10  # The commonest label's rows, to those of the rarest.


def _column(source: Source) -> str:
    arguments = source.mapping[1] if source.mapping else {}
    flags = arguments.get("flags")
    names = flags if isinstance(flags, list) else [arguments.get("response") or arguments.get("chat", "")]
    return f"{source.name}, column {', '.join(map(quote, names[:5]))}"


def _rows_with(source: Source, answers: Collection[str]) -> str:
    found = zip(source.numbers, map(last_answer, source.rows), strict=True)
    return list_numbers([number for number, answer in found if answer in answers], source.unit)


def _check_targets(plan: Plan) -> Iterator[Problem]:
    head, train = plan.workload.head, plan.data.selection.train
    if head and head.error:
        message = f"{_column(train)}: {head.error} See {_rows_with(train, {*head.error.answers})}."
        commas = head.error.code == "ambiguous_commas"
        fixes = (AS_TYPE[Quantity], AS_TYPE[SeveralLabels]) if commas else ()
        yield Problem("error", PROBLEM_TYPE if commas else "data.response_column", message, fixes)
    elif head and head.targets:
        if plan.recipe.classify.problem_type == "auto":
            yield from _say_reading(head, train)
        yield from _text_among_numbers(plan, head)
        if isinstance(head.targets, OneLabel):
            yield from _check_labels(plan, head.targets)


def _say_reading(head: HeadFacts, train: Source) -> Iterator[Problem]:
    """Where the rows could be read in another way."""
    targets, column = head.targets, _column(train)
    if isinstance(targets, SeveralLabels) and targets.separator:
        if not all(last_answer(row).startswith("[") for row in train.rows[:100]):
            message = (
                f"{column}: a cell is read as several labels, with {quote(targets.separator)} between them."
            )
            yield Problem("notice", PROBLEM_TYPE, message, (AS_TYPE[OneLabel],))
    elif isinstance(targets, Quantity):
        message = f"{column}: its values are learned as numbers, so an answer may fall between them."
        yield Problem("notice", PROBLEM_TYPE, message, (AS_TYPE[OneLabel],))
    elif len(head.labels) > 2 and all(read_quantity(label) is not None for label in head.labels):
        message = (
            f"{column}: its numbers are taken as labels with no order. For a rating, numbers may do better."
        )
        yield Problem("notice", PROBLEM_TYPE, message, (AS_TYPE[Quantity],))


def _text_among_numbers(plan: Plan, head: HeadFacts) -> Iterator[Problem]:
    selection, targets = plan.data.selection, head.targets
    if isinstance(targets, SeveralLabels):
        return
    numeric = isinstance(targets, Quantity)
    comma = isinstance(targets, Quantity) and targets.decimal_comma
    for source in filter(None, (selection.train, selection.evaluation)):
        if source.shape == "classes" and (problem := _find_text_among_numbers(source, numeric, comma)):
            yield problem


@lru_cache(maxsize=8)  # It reads every row, and the form plans again at each edit.
def _find_text_among_numbers(source: Source, numeric: bool, decimal_comma: bool) -> Problem | None:
    answers = list(map(last_answer, source.rows))
    texts = [answer for answer in answers if read_quantity(answer, decimal_comma) is None]
    if not (texts and (numeric or len(texts) < len(answers) / 2)):
        return None
    fate = "They are left out." if numeric else "Each such text becomes a label of its own."
    message = (
        f"{_column(source)}: {count_of(len(texts), 'row')} with text among the numbers, such as "
        f"{quote(texts[0])}: {_rows_with(source, {*texts})}. {fate}"
    )
    return Problem("error" if len(texts) == len(answers) else "warning", source.key, message)


def _check_labels(plan: Plan, targets: OneLabel) -> Iterator[Problem]:
    selection, counts = plan.data.selection, dict(targets.counts.most_common())
    if selection.train.kind != "file":  # Only its first rows are known.
        return
    yield from check_rare_labels(counts)
    measured = (row for row in selection.evaluation_rows if "messages" in row)
    yield from check_unseen_labels(counts, [label for row in measured for label in targets.labels_of(row)])
    most, least = max(counts.values()), min(counts.values())
    if most >= SKEWED * least and not plan.recipe.classify.class_weights:
        message = f"The labels are skewed: the commonest has {most:,} rows, and the rarest {least:,}."
        fix = Fix("Give rare labels more weight", {"classify.class_weights": True})
        yield Problem("notice", "classify.class_weights", message, (fix,))


def _check_cuts(plan: Plan) -> Iterator[Problem]:
    lengths, limit = plan.data.lengths, plan.value("training.max_length")
    if lengths and (cut := lengths.cuts(limit).cut):
        rows = lengths.name_rows(cut, plan.data.selection.train.unit)
        message = f"Only the first {limit:,} tokens are read of {rows}. The longest has {lengths.longest:,}."
        yield Problem("warning", "training.max_length", message)


def _check_options(plan: Plan) -> Iterator[Problem]:
    if plan.recipe.model.adapter:
        message = "A classifier starts from the model itself, since a head is made for its own labels."
        yield Problem("error", "model.adapter", message, (START_AFRESH,))
    if plan.recipe.model.padding_side == "left":
        message = "A classifier's texts must be padded on the right, so that each starts at the same place."
        yield Problem("error", "model.padding_side", message, (set_to_default("model.padding_side"),))


HEAD_CHECKS = (_check_targets, _check_cuts, _check_options)
