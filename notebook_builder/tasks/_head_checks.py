"""What can be said of a classifier's labels and rows before it starts."""

from collections.abc import Collection, Iterator
from functools import lru_cache

from lora_kit.io.answer_kinds import last_answer
from lora_kit.io.targets import OneLabel, Quantity, SeveralLabels, read_quantity

from ..data.heads import HeadFacts
from ..data.records import Source, count_of, list_numbers
from ..plan.draft import Draft
from ..problems import error, notice, warning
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


def _rows_with(source: Source, answers: Collection[str]) -> list[int]:
    found = zip(source.numbers, map(last_answer, source.rows), strict=True)
    return [number for number, answer in found if answer in answers]


def check_targets(plan: Draft) -> Iterator[Problem]:
    head, train = plan.workload.head, plan.data.selection.train
    if head and head.error and head.names:
        yield error("bad_label_names", "classify.labels", f"With the labels that are named: {head.error}")
    elif head and head.error:
        rows = _rows_with(train, {*head.error.answers})
        message = f"{_column(train)}: {head.error} See {list_numbers(rows, train.unit)}."
        commas = head.error.code == "ambiguous_commas"
        fixes = (AS_TYPE[Quantity], AS_TYPE[SeveralLabels]) if commas else ()
        yield error(
            "bad_targets", PROBLEM_TYPE if commas else "data.response_column", message, *fixes, rows=rows
        )
    elif head and head.targets and not head.names:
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
            yield notice("read_as_several_labels", PROBLEM_TYPE, message, AS_TYPE[OneLabel])
    elif isinstance(targets, Quantity):
        message = f"{column}: its values are learned as numbers, so an answer may fall between them."
        yield notice("read_as_numbers", PROBLEM_TYPE, message, AS_TYPE[OneLabel])
    elif len(head.labels) > 2 and all(read_quantity(label) is not None for label in head.labels):
        message = (
            f"{column}: its numbers are taken as labels with no order. For a rating, numbers may do better."
        )
        yield notice("numbers_as_labels", PROBLEM_TYPE, message, AS_TYPE[Quantity])


def _text_among_numbers(plan: Draft, head: HeadFacts) -> Iterator[Problem]:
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
    rows = _rows_with(source, {*texts})
    fate = "They are left out." if numeric else "Each such text becomes a label of its own."
    message = (
        f"{_column(source)}: {count_of(len(texts), 'row')} with text among the numbers, such as "
        f"{quote(texts[0])}: {list_numbers(rows, source.unit)}. {fate}"
    )
    return (error if len(texts) == len(answers) else warning)(
        "text_among_numbers", source.key, message, rows=rows
    )


def _check_labels(plan: Draft, targets: OneLabel) -> Iterator[Problem]:
    selection, counts = plan.data.selection, dict(targets.counts.most_common())
    if selection.train.kind != "file":  # Only its first rows are known.
        return
    yield from check_rare_labels(counts)
    measured = (row for row in selection.evaluation_rows if "messages" in row)
    yield from check_unseen_labels(counts, [label for row in measured for label in targets.labels_of(row)])
    commonest, rarest = max(counts.values()), min(counts.values())
    if commonest >= SKEWED * rarest and not plan.recipe.classify.class_weights:
        message = f"The labels are skewed: the commonest has {commonest:,} rows, and the rarest {rarest:,}."
        fix = Fix("Give rare labels more weight", {"classify.class_weights": True})
        yield notice("skewed_labels", "classify.class_weights", message, fix)


def check_cut_texts(plan: Draft) -> Iterator[Problem]:
    lengths, limit = plan.data.lengths, plan.value("training.max_length")
    if lengths and (cut := lengths.cuts(limit).cut):
        rows = lengths.name_rows(cut, plan.data.selection.train.unit)
        message = f"Only the first {limit:,} tokens are read of {rows}. The longest has {lengths.longest:,}."
        yield warning("rows_cut", "training.max_length", message, rows=cut)
