"""A rough range for the whole wait, from installing to the results. docs/plan.md says what it rests on."""

import math
from dataclasses import replace
from statistics import fmean

from ..catalog.model_facts import GIB
from .draft import Draft
from .duration import answers_at_once, estimate_minutes

Range = tuple[float, float]  # The least and the most.

INSTALL_SECONDS = (40, 70)
DOWNLOAD_BYTES_A_SECOND = (113e6, 55e6)
LOADED_BYTES_A_SECOND = (270e6, 160e6)  # Read from the disk, and quantized or merged.
ROUNDS_OF_ANSWERS = (2, 4)  # Before and after; also with a hint, and held to the labels.
MAX_NEW_TOKENS = 192  # Of a long answer, only the start is generated.


def minutes_by_stage(plan: Draft) -> dict[str, Range]:
    size, merges = plan.model.download_gib * GIB, bool(plan.merged_gigabytes)
    download = 0 if plan.model.is_folder else size

    def at_rates(amount: float, rates: Range) -> Range:
        return amount / rates[0] / 60, amount / rates[1] / 60

    stages = {
        "install": (INSTALL_SECONDS[0] / 60, INSTALL_SECONDS[1] / 60),
        "download": at_rates(download, DOWNLOAD_BYTES_A_SECOND),
        "load": at_rates(size * (2 if _loads_again(plan) and not merges else 1), LOADED_BYTES_A_SECOND),
        "train": plan.minutes,
        "measure": _measuring(plan, extra_rounds=merges),
    }
    if writer := plan.writing:
        own = writer.model.download_gib * GIB
        downloading = at_rates(own * (writer.model.id != plan.model.id), DOWNLOAD_BYTES_A_SECOND)
        parts = downloading, at_rates(own, LOADED_BYTES_A_SECOND), writer.minutes
        stages["write"] = sum(least for least, _ in parts), sum(most for _, most in parts)
    # Merging reads the weights once, comparing loads the result, and “Use it” loads the base again.
    return stages | {"export": at_rates(3 * size, LOADED_BYTES_A_SECOND)} if merges else stages


def whole_minutes(plan: Draft) -> Range:
    least, most = zip(*minutes_by_stage(plan).values(), strict=True)
    return sum(least), sum(most)


def _loads_again(plan: Draft) -> bool:
    """For “Use it”, where the base that was trained on has changed or is in other processes."""
    return plan.lora.bias != "none" or plan.lora.rewrites_base or plan.recipe.processes > 1


def _measuring(plan: Draft, extra_rounds: int) -> Range:
    selection, measured = plan.data.selection, plan.data.lengths
    rows = 100 if selection.held_out is None else selection.held_out
    length = min(fmean(plan.workload.lengths), plan.value("training.max_length"))
    sequences = measured.sequences if measured else ()
    answers = [each.length - each.first_trained for each in sequences if each.last_stop >= 0]
    written = plan.step.answer_length or min(MAX_NEW_TOKENS, max(answers, default=MAX_NEW_TOKENS))
    written *= plan.step.sample_batch > 0 and not plan.workload.split
    losses = 2 + extra_rounds + (plan.evaluations.value if plan.eval_strategy != "no" else 0)
    run = replace(plan.decision.run, activation_checkpointing=False, length=math.ceil(length), processes=1)
    batches = math.ceil(rows / answers_at_once(plan.model, plan.gpu, run, length + written)) if written else 0

    def minutes(case: int) -> float:
        rounds = (ROUNDS_OF_ANSWERS[case] + extra_rounds) * bool(written)
        tokens = rows * length * (losses * run.cost.sequences_per_row + rounds) / 2  # No backward pass.
        steps = rounds * batches * written
        return estimate_minutes(plan.model, plan.gpu, run, tokens, steps, epochs=(losses + rounds) / 2)[case]

    return minutes(0), minutes(1)
