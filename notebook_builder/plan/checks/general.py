"""What is wrong with a plan as a whole: options against each other, the data and the clock."""

from collections.abc import Iterator

from lora_kit.kinds.holding_out import MIN_PASSAGES_TO_SPLIT

from ...problems import LOCAL_FOLDER, error, notice, reset, warning
from ...recipe import OPTIONS, Fix, Problem
from ..plan import Plan
from ..storage import is_long
from ..waiting import minutes_by_stage

RUNTIME_MINUTES = 12 * 60  # on Colab, and on Kaggle
HIGH_LEARNING_RATE = 0.02  # Published LoRA sweeps diverge from about 3e-3.


def _options(plan: Plan) -> Iterator[Problem]:
    recipe, training = plan.recipe, plan.recipe.training
    for key in recipe.changes():
        named_for_checkpoints = key == "output.hub_model_id" and recipe.output.storage == "hub"
        cause = recipe.switched_off_by(key)
        # Another method's values are kept for when the user switches back.
        if cause and cause != "method" and not named_for_checkpoints:
            value = recipe.get(cause)
            shown = (", ".join(value) or "empty") if isinstance(value, tuple) else value
            yield notice("no_effect", key, f"This has no effect while {cause} is {shown}.")
    if training.max_steps == 0:
        message = "0 will not do: use -1 to go by epochs, or 1 or more."
        yield error("zero_steps", "training.max_steps", message)
    if training.warmup_steps >= 1 and training.warmup_steps % 1:
        message = f"{training.warmup_steps} will not do: use a whole number of steps, or a share below 1."
        yield error("fractional_warmup", "training.warmup_steps", message)
    if training.eval_strategy == "no" and (training.keep_best or training.early_stopping_patience):
        message = "Keeping the best and stopping early both need measurements during training."
        yield error("needs_evaluation", "training.eval_strategy", message, reset("training.eval_strategy"))
    if plan.model.is_folder and not plan.gpu.is_cpu:
        yield notice("local_folder", "model.id", LOCAL_FOLDER)


def _learning_rate(plan: Plan) -> Iterator[Problem]:
    key = "optimizer.learning_rate"
    rate, suited = plan.value(key), OPTIONS[key].default_for(plan.recipe.method)
    suited = plan.suited_rate.value if suited == "auto" else suited
    if rate > HIGH_LEARNING_RATE and plan.recipe.optimizer.optim != "sgd":
        message = (
            f"{rate:g} is {rate / suited:,.0f} times the usual learning rate, and will likely ruin the model."
        )
        yield warning("learning_rate_high", key, message, Fix(f"Use {suited:g}", {key: suited}))


def _rows(plan: Plan) -> Iterator[Problem]:
    selection = plan.data.selection
    train, evaluation = selection.train, selection.evaluation
    if selection.limit is not None and (train.total is None or train.total > selection.limit):
        of = f" of its {train.total:,}" if train.total else ""
        message = f"{train.name}: a random sample of {selection.limit:,}{of} rows is used."
        yield notice("rows_sampled", "data.max_rows", message, Fix("Use all rows", {"data.max_rows": "all"}))
    if evaluation and (evaluation.total or 0) > (limit := selection.evaluation_limit):
        message = f"{evaluation.name}: a random {limit:,} of its {evaluation.total:,} rows are measured."
        yield notice("evaluation_sampled", "data.eval_source", message)
    if selection.held_out == 0 and selection.count:
        fewest = f"{MIN_PASSAGES_TO_SPLIT} passages" if train.passage_tokens else "20 rows"
        message = (
            f"With under {fewest} none are held out, so there is no before and after. Add rows, or name some."
        )
        if not selection.unlabelled:  # Those get a notice of their own.
            yield warning("nothing_held_out", "data.eval_source", message)
        for key in ("training.keep_best", "training.early_stopping_patience"):
            if plan.recipe.get(key):
                fix = Fix("Turn it off", {key: OPTIONS[key].default})
                yield error("needs_held_out_rows", key, "This needs held-out rows, and there are none.", fix)


def _steps(plan: Plan) -> Iterator[Problem]:
    training = plan.recipe.training
    if not plan.data.selection.count:
        return
    if plan.steps < 10 and training.max_steps < 0:
        message = (
            f"This makes only about {plan.steps} steps, too few to learn much. Raise the epochs, or add rows."
        )
        yield warning("few_steps", "training.num_train_epochs", message)
    if training.warmup_steps >= max(1, plan.steps) and plan.recipe.applies("training.warmup_steps"):
        message = f"The run has about {plan.steps:,} steps, so it ends before the learning rate has risen."
        fix = Fix("Use 5%", {"training.warmup_steps": 0.05})
        yield warning("warmup_too_long", "training.warmup_steps", message, fix)


def _time(plan: Plan) -> Iterator[Problem]:
    kaggle = plan.recipe.hardware.gpu == "2xT4"
    if not (kaggle or (plan.gpu.colab_type and plan.recipe.processes == 1)):
        return
    most, host = plan.minutes[1], "Kaggle" if kaggle else "Colab"
    most += minutes_by_stage(plan).get("write", (0, 0))[1]
    if most > RUNTIME_MINUTES:
        message = (
            f"Training may take {most / 60:,.0f} hours, and a {host} runtime lasts 12 at most, a free one often "
            "far less. Use fewer rows or a faster GPU, or expect to Run all again after each disconnect."
        )
        yield warning("longer_than_runtime", "data.max_rows", message)
    if is_long(plan) and plan.value("output.storage") == "runtime":
        message = (
            f"This run may pass 30 minutes. If {host} disconnects, its disk is wiped, checkpoints included."
        )
        place, storage = ("the Hub", "hub") if kaggle else ("Drive", "drive")
        fix = Fix(f"Keep them on {place}", {"output.storage": storage})
        yield warning("checkpoints_not_kept", "output.storage", message, fix)


GENERAL_CHECKS = (_options, _learning_rate, _rows, _steps, _time)
