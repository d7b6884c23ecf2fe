"""A Plan as text, for `lora-notebook check`."""

from collections.abc import Iterator

from ..plan.plan import Plan
from ..plan.waiting import whole_minutes
from .literals import one_line
from .view import describe_extra_time, describe_minutes

COLOURS = {"context": "90", "trained": "32", "stop": "1;31", "cut": "9;90"}
BRACKETS = {"context": "{}", "trained": "[[{}]]", "stop": "[[stop: {}]]", "cut": "[[cut: {}]]"}
MAX_SEQUENCES = 8
MAX_CHARACTERS = 4000  # Of one stretch of a row.


def describe_plan(plan: Plan, row: int | None, colour: bool) -> str:
    """`row` is the line or row number to show as the model sees it; None shows the first."""
    sections = (_overview(plan), _memory(plan), _choices(plan), _lengths(plan), _row(plan, row, colour))
    return "\n\n".join(filter(None, ("\n".join(section) for section in sections)))


def _overview(plan: Plan) -> Iterator[str]:
    selection, model = plan.data.selection, plan.model
    rows = "rows unknown" if selection.count is None else f"{selection.count:,} rows"
    held_out = "" if selection.held_out is None else f", {selection.held_out:,} to measure on"
    yield f"Model     {one_line(model.id)}: {model.download_gib:.1f} GiB to download"
    dropped = f"{selection.train.dropped:,} dropped"
    if selection.train.kind != "file":
        dropped += f" of the {len(selection.train.rows) + selection.train.dropped:,} seen here"
    yield f"Data      {one_line(selection.train.name)}: {rows}{held_out}, {dropped}"
    yield f"Adapter   {plan.trainable_parameters:,} trainable parameters"
    yield f"Training  about {plan.steps:,} steps and {plan.tokens:,} tokens: {describe_minutes(plan.minutes)}"
    whole = describe_minutes(whole_minutes(plan))
    yield f"Whole run {whole}, from installing to the results{describe_extra_time(plan)}"


def _memory(plan: Plan) -> Iterator[str]:
    memory = plan.memory
    fit = "fits" if memory.fits else "does not fit"
    fit = fit if plan.fit_is_known else "a guess, so it is unknown whether the model fits"
    verdict = f"of the {plan.gpu.name}'s {memory.capacity_gib:.1f}: {fit}"
    yield f"Memory    {memory.peak_gib:.1f} GiB {'' if plan.gpu.is_cpu else verdict}"
    for label, size in memory.parts.items():
        yield f"  {label:26}{size:7.2f} {'#' * round(40 * size / max(memory.peak_gib, memory.capacity_gib))}"


def _choices(plan: Plan) -> Iterator[str]:
    if plan.choices:
        yield "Chosen" + " (? marks what the notebook settles once it has the rows)" * plan.provisional
    for key, choice in plan.choices.items():
        yield f"  {key} = {choice.value}{'?' * choice.provisional}: {choice.reason}"
    for name, choice in plan.speedups.items():
        yield f"  {name} is {'used' if choice.value else 'not used'}: {choice.reason}"


def _lengths(plan: Plan) -> Iterator[str]:
    lengths, limit = plan.data.lengths, plan.value("training.max_length")
    if not lengths or not lengths.sequences or plan.workload.writing:
        return
    sampled = lengths.rows < (plan.data.selection.count or 0)
    yield f"Lengths   in tokens, of {'a sample of ' * sampled}{lengths.rows:,} rows; longest {lengths.longest:,}"
    if lengths.thinned:
        yield "  The counts are estimates: in a long conversation, a few answers stand for the others."
    width, counts = lengths.histogram(10)
    for index, count in enumerate(counts):
        mark = "  <- cut-off" * (index * width < limit <= (index + 1) * width)
        yield f"  to {(index + 1) * width:7,} {count:7,} {'#' * round(40 * count / max(counts))}{mark}"
    cuts = lengths.cuts(limit)
    if plan.data.is_text:
        yield f"  At {limit:,} tokens, {len(cuts.cut):,} are split into pieces."
    elif plan.data.selection.train.shape == "classes":
        yield f"  At {limit:,} tokens, {len(cuts.cut):,} are cut."
    else:
        yield (
            f"  At {limit:,} tokens, {len(cuts.cut):,} are cut, {len(cuts.lose_stop):,} lose their stop token "
            f"and {len(cuts.nothing_left):,} have nothing left to train."
        )


def _row(plan: Plan, number: int | None, colour: bool) -> Iterator[str]:
    selection = plan.data.selection
    if not plan.data.encoder:
        return
    number, unit = number or selection.numbers[0], selection.train.unit
    if number not in selection.numbers:
        yield f"No row in use starts at {unit} {number}."
        return
    try:
        sequences = plan.data.preview(selection.numbers.index(number), plan.value("training.max_length"))
    except ValueError as error:
        yield f"{unit.capitalize()} {number} is left out: {one_line(error)}."
        return
    yield f"{unit.capitalize()} {number} as the model sees it ({'green' if colour else '[[this]]'} is trained)"
    for stretches in sequences[:MAX_SEQUENCES]:
        shown = [(role, "\n".join(map(one_line, _shortened(text).split("\n")))) for role, text in stretches]
        yield "".join(
            f"\033[{COLOURS[r]}m{text}\033[0m" if colour else BRACKETS[r].format(text) for r, text in shown
        )
    if len(sequences) > MAX_SEQUENCES:
        yield f"And {len(sequences) - MAX_SEQUENCES:,} more sequences."
    if later := plan.data.answers_not_previewed(selection.numbers.index(number)):
        yield f"The conversation goes on for {len(later):,} more answers."


def _shortened(text: str) -> str:
    if len(text) <= MAX_CHARACTERS:
        return text
    half = MAX_CHARACTERS // 2
    return f"{text[:half]} [... {len(text) - 2 * half:,} characters not shown ...] {text[-half:]}"
