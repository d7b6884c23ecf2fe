"""Kahneman-Tversky optimisation: learning from single answers that are labelled good or bad."""

from collections.abc import Iterator
from dataclasses import replace

from lora_kit.evaluate.metric import EXACT_MATCH, LOSS, STOP_RATE
from lora_kit.evaluate.preferences import ANSWER_LOSS, MOVED_TO_BETTER, PREFERS_BETTER
from lora_kit.io.rows import balance_labels

from ..data.report import DataFacts
from ..plan.checks.fixes import set_to_default
from ..plan.memory.decoder import decoder_sample_bytes
from ..plan.memory.run_shape import TaskCost
from ..plan.plan import Plan
from ..plan.workload import Step, Workload, workload_of_rows
from ..recipe import Fix, Problem, Recipe
from ..task import Task
from ._preference import peaks_with_reference
from ._text import CHAT_ENCODER, LAYER_SPEEDUPS, NO_ADAPTER_ON_HEAD, NO_DISPATCH, no_split

LEAST_BATCH = 2
GOOD_WEIGHT, BAD_WEIGHT = "preference.desirable_weight", "preference.undesirable_weight"


def _workload(data: DataFacts, recipe: Recipe) -> Workload:
    """A pair becomes a good answer and a bad one."""
    workload = workload_of_rows(data)
    if data.selection.train.shape == "preference":
        return replace(workload, count=2 * workload.count)
    return workload


def _step(recipe: Recipe) -> Step:
    return Step(reference=True, least_batch=LEAST_BATCH, shuffled=True)


def _check_batch(plan: Plan) -> Iterator[Problem]:
    key = "training.per_device_train_batch_size"
    if plan.value(key) < LEAST_BATCH:
        message = "KTO compares each answer with another in its batch, so it needs a batch of 2 or more."
        yield Problem("error", key, message, (set_to_default(key),))


def _check_balance(plan: Plan) -> Iterator[Problem]:
    selection, options = plan.data.selection, plan.recipe.preference
    if selection.train.shape != "labels" or selection.train.kind != "file" or not selection.rows:
        return
    good = sum(row["label"] for row in selection.rows)
    bad = len(selection.rows) - good
    if not good or not bad:
        message = (
            f"Every answer is labelled {'good' if good else 'bad'}. KTO learns little without both kinds."
        )
        yield Problem("warning", "data.source", message)
    elif options.desirable_weight == options.undesirable_weight == "auto":
        notes: list[str] = []
        balance_labels(selection.rows, notes.append)
        yield from (Problem("notice", GOOD_WEIGHT, note) for note in notes)
    elif (
        not 0.5 <= good * _weight(options.desirable_weight) / (bad * _weight(options.undesirable_weight)) <= 2
    ):
        message = (
            f"With {good:,} good and {bad:,} bad answers at these weights, one kind drowns out the other."
        )
        fix = Fix("Balance them", {GOOD_WEIGHT: "auto", BAD_WEIGHT: "auto"})
        yield Problem("warning", GOOD_WEIGHT, message, (fix,))


def _weight(value: float | str) -> float:
    return 1.0 if value == "auto" else float(value)


TASK = Task(
    name="kto",
    method="kto",
    trainer="KTOTrainer",
    config="KTOConfig",
    template="tasks/kto.jinja",
    metrics=(LOSS, PREFERS_BETTER, MOVED_TO_BETTER, ANSWER_LOSS, EXACT_MATCH, STOP_RATE),
    shapes=("labels", "preference"),
    mixes_shapes=True,
    split_word="prefs",
    encoder=CHAT_ENCODER,
    # Mismatched answers also pass through the model and its reference.
    cost=TaskCost(peaks_with_reference, decoder_sample_bytes, passes_without_gradients=2),
    workload=_workload,
    step=_step,
    speedups=LAYER_SPEEDUPS,
    checks=(_check_batch, _check_balance),
    unsupported={
        "adapter_on_head": NO_ADAPTER_ON_HEAD,
        "dispatch_batches": NO_DISPATCH,
        "split_batches": no_split("KTO"),
    },
    dataset_uses=("kto", "preference"),
    preview_note="A good answer becomes likelier, and a bad one less so.",
)
