"""What is wrong with a plan as a whole: options against each other, the data and the clock."""

from collections.abc import Iterator
from typing import Literal

from lora_kit.kinds.holding_out import MIN_PASSAGES_TO_SPLIT
from lora_kit.tokens.sequences import survives_cutting

from ...data.records import list_numbers
from ...recipe import OPTIONS, Fix, Problem
from ..plan import Plan
from ..storage import is_long
from ..waiting import minutes_by_stage
from .outputs import check_outputs

RUNTIME_MINUTES = 12 * 60  # on Colab, and on Kaggle
HIGH_LEARNING_RATE = 0.02  # Published LoRA sweeps diverge from about 3e-3.


def check_plan(plan: Plan) -> Iterator[Problem]:
    for check in (_options, _learning_rate, _rows, _cuts, _evaluation_cuts, _steps, _time, check_outputs):
        yield from check(plan)


def _options(plan: Plan) -> Iterator[Problem]:
    recipe = plan.recipe
    for key in recipe.changes():
        named_for_checkpoints = key == "output.hub_model_id" and recipe.output.storage == "hub"
        cause = recipe.switched_off_by(key)
        # Another method's values are kept for when the user switches back.
        if cause and cause != "method" and not named_for_checkpoints:
            value = recipe.get(cause)
            shown = (", ".join(value) or "empty") if isinstance(value, tuple) else value
            yield Problem("notice", key, f"This has no effect while {cause} is {shown}.")
    if recipe.training.max_steps == 0:
        yield Problem("error", "training.max_steps", "0 will not do: use -1 to go by epochs, or 1 or more.")
    if recipe.training.warmup_steps >= 1 and recipe.training.warmup_steps % 1:
        message = (
            f"{recipe.training.warmup_steps} will not do: use a whole number of steps, or a share below 1."
        )
        yield Problem("error", "training.warmup_steps", message)
    if recipe.training.eval_strategy == "no" and (
        recipe.training.keep_best or recipe.training.early_stopping_patience
    ):
        message = "Keeping the best and stopping early both need measurements during training."
        yield Problem(
            "error",
            "training.eval_strategy",
            message,
            (Fix("Set it to auto", {"training.eval_strategy": "auto"}),),
        )
    if plan.model.is_folder and not plan.gpu.is_cpu:
        yield Problem(
            "notice", "model.id", "This is a folder, so the notebook runs only where that folder is."
        )


def _learning_rate(plan: Plan) -> Iterator[Problem]:
    key = "optimizer.learning_rate"
    rate, usual = plan.value(key), OPTIONS[key].default_for(plan.recipe.method)
    usual = plan.suited_rate.value if usual == "auto" else usual
    if rate > HIGH_LEARNING_RATE and plan.recipe.optimizer.optim != "sgd":
        message = (
            f"{rate:g} is {rate / usual:,.0f} times the usual rate, and will most likely ruin the model."
        )
        yield Problem("warning", key, message, (Fix(f"Use {usual:g}", {key: usual}),))


def _rows(plan: Plan) -> Iterator[Problem]:
    selection, training = plan.data.selection, plan.recipe.training
    train, evaluation = selection.train, selection.evaluation
    if selection.limit is not None and (train.total is None or train.total > selection.limit):
        of = f" of its {train.total:,}" if train.total else ""
        message = f"{train.name}: a random sample of {selection.limit:,}{of} rows is used."
        yield Problem("notice", "data.max_rows", message, (Fix("Use all rows", {"data.max_rows": "all"}),))
    if evaluation and (evaluation.total or 0) > (most := selection.evaluation_limit):
        message = f"{evaluation.name}: a random {most:,} of its {evaluation.total:,} rows are measured."
        yield Problem("notice", "data.eval_source", message)
    if selection.held_out == 0 and selection.count:
        fewest = f"{MIN_PASSAGES_TO_SPLIT} passages" if train.passage_tokens else "20 rows"
        message = (
            f"With under {fewest} none are held out, so there is no before and after. Add rows, or name some."
        )
        yield Problem("warning", "data.eval_source", message)
        for name in ("keep_best", "early_stopping_patience"):
            if getattr(training, name):
                fix = Fix("Turn it off", {f"training.{name}": OPTIONS[f"training.{name}"].default})
                yield Problem(
                    "error", f"training.{name}", "This needs held-out rows, and there are none.", (fix,)
                )


def _has_answers(plan: Plan) -> bool:
    return plan.data.selection.train.shape not in ("text", "prompts", "classes", "audio", "passages")


def _cuts(plan: Plan) -> Iterator[Problem]:
    lengths, limit = plan.data.lengths, plan.value("training.max_length")
    if not lengths or not lengths.sequences or not _has_answers(plan) or lengths.longest <= limit:
        return
    cuts, unit = lengths.cuts(limit), plan.data.selection.train.unit
    answers = plan.workload.answers
    sampled = lengths.rows < (plan.data.selection.count or 0)
    among = f"Of {lengths.rows:,} rows{' in a sample' if sampled else ''}"
    if all(sequence.first_trained >= limit for sequence in lengths.sequences):
        message = (
            f"At {limit:,} tokens the prompts leave no room for any answer. Rows reach {lengths.longest:,}."
        )
        yield Problem("error", "training.max_length", message, _longer(plan))
    elif answers and answers.kind and not survives_cutting(answers.kind) and cuts.lose_stop:
        level: Literal["warning", "error"] = "warning"
        if all(sequence.last_stop >= limit for sequence in lengths.sequences):
            level = "error"
        message = (
            f"{among}, {len(cuts.cut):,} do not fit in {limit:,} tokens, and are left out since a cut answer "
            f"is wrong: {list_numbers(cuts.cut, unit)}."
        )
        yield Problem(level, "training.max_length", message, _longer(plan))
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
        yield Problem("warning", "training.max_length", message, _longer(plan))
    elif sampled:
        message = f"A few rows, of up to {lengths.longest:,} tokens, do not fit in {limit:,}. The notebook counts them."
        yield Problem("notice", "training.max_length", message, _longer(plan))


def _evaluation_cuts(plan: Plan) -> Iterator[Problem]:
    measured, limit = plan.data.lengths and plan.data.lengths.evaluation, plan.value("training.max_length")
    if not measured or not _has_answers(plan):
        return
    if unusable := [*measured.lost, *measured.refused]:
        level: Literal["warning", "error"] = "warning" if measured.sequences else "error"
        yield Problem(level, "data.eval_source", f"Evaluation rows are left out, because {unusable[0]}.")
    if empty := len(measured.cuts(limit).nothing_left):
        level = "error" if empty == measured.rows else "warning"
        rows = f"{measured.rows:,} evaluation rows{' in a sample' if measured.estimated else ''}"
        message = f"At {limit:,} tokens, {empty:,} of {rows} have no answer left to measure."
        fix = Fix(f"Raise it to {measured.longest:,}", {"training.max_length": measured.longest})
        yield Problem(level, "training.max_length", message, (fix,))


def _longer(plan: Plan) -> tuple[Fix, ...]:
    assert plan.data.lengths
    longest, budget = plan.data.lengths.longest, plan.decision.token_budget
    fits = longest <= min(budget["checkpointed"], budget["context"])
    return (Fix(f"Raise it to {longest:,}", {"training.max_length": longest}),) if fits else ()


def _steps(plan: Plan) -> Iterator[Problem]:
    training = plan.recipe.training
    if not plan.data.selection.count:
        return
    if plan.steps < 10 and training.max_steps < 0:
        message = (
            f"This makes only about {plan.steps} steps, too few to learn much. Raise the epochs, or add rows."
        )
        yield Problem("warning", "training.num_train_epochs", message)
    if training.warmup_steps >= max(1, plan.steps) and plan.recipe.applies("training.warmup_steps"):
        message = f"The run has about {plan.steps:,} steps, so it ends before the learning rate has risen."
        yield Problem(
            "warning", "training.warmup_steps", message, (Fix("Use 5%", {"training.warmup_steps": 0.05}),)
        )


def _time(plan: Plan) -> Iterator[Problem]:
    kaggle = plan.recipe.hardware.gpu == "2xT4"
    if not (kaggle or (plan.gpu.colab_type and plan.recipe.processes == 1)):
        return
    most, host = plan.minutes[1], "Kaggle" if kaggle else "Colab"
    most += minutes_by_stage(plan)["write"][1] if plan.writer else 0
    if most > RUNTIME_MINUTES:
        message = (
            f"Training may take {most / 60:,.0f} hours, and a {host} runtime lasts 12 at most, a free one often "
            "far less. Use fewer rows or a faster GPU, or expect to Run all again after each disconnect."
        )
        yield Problem("warning", "data.max_rows", message)
    if is_long(plan) and plan.value("output.storage") == "runtime":
        message = (
            f"This run may pass 30 minutes. If {host} disconnects, its disk is wiped, checkpoints included."
        )
        place, storage = ("the Hub", "hub") if kaggle else ("Drive", "drive")
        fix = Fix(f"Keep them on {place}", {"output.storage": storage})
        yield Problem("warning", "output.storage", message, (fix,))
