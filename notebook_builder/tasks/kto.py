"""Kahneman-Tversky optimisation: learning from single answers that are labelled good or bad."""

from collections.abc import Iterator
from dataclasses import replace

from lora_kit.io.rows import balance_labels

from ..data.records import DataNeeds
from ..data.report import DataFacts
from ..plan.draft import Draft
from ..plan.memory.decoder import decoder_sample_bytes, peaks_with_reference
from ..plan.memory.run_shape import TaskCost
from ..plan.task import Task
from ..plan.workload import Step, Workload
from ..problems import error, notice, reset, warning
from ..recipe import Fix, Problem, Recipe
from ._refusals import NO_SPLIT
from ._workloads import workload_of_rows
from .dpo import PREFERENCE_CHECKS
from .sft import CHAT_ENCODER, LAYER_SPEEDUPS

MIN_BATCH = 2
GOOD_WEIGHT, BAD_WEIGHT = "preference.desirable_weight", "preference.undesirable_weight"


def _workload(data: DataFacts, recipe: Recipe) -> Workload:
    """A pair becomes a good answer and a bad one."""
    workload, step = workload_of_rows(data), Step(reference=True, least_batch=MIN_BATCH, shuffled=True)
    answers = 2 if data.selection.train.shape == "preference" else 1
    return replace(workload, count=answers * workload.count, step=step)


def _check_batch(plan: Draft) -> Iterator[Problem]:
    key = "training.per_device_train_batch_size"
    if plan.value(key) < MIN_BATCH:
        message = "KTO compares each answer with another in its batch, so it needs a batch of 2 or more."
        yield error("batch_too_small", key, message, reset(key))


def _check_balance(plan: Draft) -> Iterator[Problem]:
    selection, options = plan.data.selection, plan.recipe.preference
    if selection.train.shape != "labels" or selection.train.kind != "file" or not selection.rows:
        return
    good = sum(row["label"] for row in selection.rows)
    bad = len(selection.rows) - good
    if not good or not bad:
        message = (
            f"Every answer is labelled {'good' if good else 'bad'}. KTO learns little without both kinds."
        )
        yield warning("one_kind_of_answer", "data.source", message)
    elif options.desirable_weight == options.undesirable_weight == "auto":
        notes: list[str] = []
        balance_labels(selection.rows, notes.append)
        yield from (notice("answers_balanced", GOOD_WEIGHT, note) for note in notes)
    elif (
        not 0.5 <= good * _weight(options.desirable_weight) / (bad * _weight(options.undesirable_weight)) <= 2
    ):
        message = (
            f"With {good:,} good and {bad:,} bad answers at these weights, one kind drowns out the other."
        )
        fix = Fix("Balance them", {GOOD_WEIGHT: "auto", BAD_WEIGHT: "auto"})
        yield warning("answers_unbalanced", GOOD_WEIGHT, message, fix)


def _weight(value: float | str) -> float:
    return 1.0 if value == "auto" else float(value)


TASK = Task(
    name="kto",
    method="kto",
    config="KTOConfig",
    needs=DataNeeds(("labels", "preference"), split_word="prefs"),
    encoder=CHAT_ENCODER,
    workload=_workload,
    # Mismatched answers also pass through the model and its reference.
    cost=TaskCost(peaks_with_reference, decoder_sample_bytes, passes_without_gradients=2),
    checks=(*PREFERENCE_CHECKS, NO_SPLIT, _check_batch, _check_balance),
    speedups=LAYER_SPEEDUPS,
    preview_note="A good or chosen answer becomes likelier, and a bad or rejected one less so.",
)
