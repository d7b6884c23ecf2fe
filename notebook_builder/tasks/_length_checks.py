"""What the max length does to rows with answers, and which rows the encoder leaves out."""

from collections.abc import Iterator

from lora_kit.tokens.sequences import survives_cutting

from ..data.encoding import Encoded
from ..data.records import list_numbers
from ..plan.draft import Draft
from ..problems import error, notice, warning
from ..recipe import Fix, Problem

LENGTH = "training.max_length"


def check_left_out(encoded: Encoded) -> Iterator[Problem]:
    lengths, unit = encoded.lengths, encoded.source.unit
    for reason, numbers in (lengths.lost | lengths.refused).items():
        message = f"Left out of training, because {reason}: {lengths.name_rows(numbers, unit)}."
        yield (warning if lengths.sequences else error)("rows_left_out", "data.source", message, rows=numbers)


def check_cuts(plan: Draft) -> Iterator[Problem]:
    if plan.data.selection.train.shape not in ("text", "passages"):  # Those have no answers.
        yield from _cuts(plan)
        yield from _evaluation_cuts(plan)


def _cuts(plan: Draft) -> Iterator[Problem]:
    lengths, limit = plan.data.lengths, plan.value(LENGTH)
    if not lengths or not lengths.sequences or lengths.longest <= limit:
        return
    cuts, unit = lengths.cuts(limit), plan.data.selection.train.unit
    kind = plan.workload.answers and plan.workload.answers.kind
    sampled = lengths.rows < (plan.data.selection.count or 0)
    among = f"Of {lengths.rows:,} rows{' in a sample' if sampled else ''}"
    if all(sequence.first_trained >= limit for sequence in lengths.sequences):
        message = (
            f"At {limit:,} tokens the prompts leave no room for any answer. Rows reach {lengths.longest:,}."
        )
        yield error("no_room_for_answers", LENGTH, message, *_longer(plan))
    elif kind and not survives_cutting(kind) and cuts.lose_stop:
        none_fit = all(sequence.last_stop >= limit for sequence in lengths.sequences)
        message = (
            f"{among}, {len(cuts.cut):,} do not fit in {limit:,} tokens, and are left out since a cut answer "
            f"is wrong: {list_numbers(cuts.cut, unit)}."
        )
        level = error if none_fit else warning
        yield level("long_rows_left_out", LENGTH, message, *_longer(plan), rows=cuts.cut)
    elif cuts.lose_stop:
        message = (
            f"{among}, {len(cuts.cut):,} are cut at {limit:,} tokens, and {len(cuts.lose_stop):,} lose their "
            f"stop token: {list_numbers(cuts.lose_stop, unit)}."
        )
        if cuts.nothing_left:
            message += (
                f" {len(cuts.nothing_left):,} have no answer left and are left out: "
                f"{list_numbers(cuts.nothing_left, unit)}."
            )
        yield warning("rows_cut", LENGTH, message, *_longer(plan), rows=cuts.lose_stop)
    elif sampled:
        message = f"A few rows, of up to {lengths.longest:,} tokens, do not fit in {limit:,}. The notebook counts them."
        yield notice("few_rows_cut", LENGTH, message, *_longer(plan))


def _evaluation_cuts(plan: Draft) -> Iterator[Problem]:
    measured, limit = plan.data.lengths and plan.data.lengths.evaluation, plan.value(LENGTH)
    if not measured:
        return
    if unusable := [*measured.lost, *measured.refused]:
        message = f"Evaluation rows are left out, because {unusable[0]}."
        yield (warning if measured.sequences else error)(
            "evaluation_rows_left_out", "data.eval_source", message
        )
    if empty := len(measured.cuts(limit).nothing_left):
        rows = f"{measured.rows:,} evaluation rows{' in a sample' if measured.estimated else ''}"
        message = f"At {limit:,} tokens, {empty:,} of {rows} have no answer left to measure."
        fix = Fix(f"Raise it to {measured.longest:,}", {LENGTH: measured.longest})
        yield (error if empty == measured.rows else warning)("evaluation_rows_cut", LENGTH, message, fix)


def _longer(plan: Draft) -> tuple[Fix, ...]:
    assert plan.data.lengths
    longest, budget = plan.data.lengths.longest, plan.decision.token_budget
    fits = longest <= min(budget["checkpointed"], budget["context"])
    return (Fix(f"Raise it to {longest:,}", {LENGTH: longest}),) if fits else ()
