"""Plain warnings about a run that did not go well."""

import math
from collections.abc import Iterator

from ..train.runs import Run
from .metric import STOP_RATE, Outcome
from .preferences import ANSWER_LOSS
from .rewarded import REWARD, REWARD_ERROR


def judge_losses(run: Run, before: Outcome, after: Outcome) -> Iterator[str]:
    """What to tell you if the run did not go well."""
    training, held_out = list(run.curve("loss").values()), run.curve("eval_loss")
    third = max(1, len(training) // 3)
    learned = sum(training[-third:]) < 0.98 * sum(training[:third])
    if held_out and learned and held_out[max(held_out)] > 1.05 * min(held_out.values()) + 0.01:
        advice = "Train for fewer epochs, keep the best checkpoint, or add data."
        yield f"Overfitting: the held-out loss rose after step {min(held_out, key=held_out.__getitem__)}. {advice}"
    if before.loss is not None and after.loss is not None:
        learned = after.loss < 0.98 * before.loss
    if (after.loss or 0) > 1.05 * (before.loss or 0) + 0.01:
        yield "The held-out loss is higher than before. Lower the learning rate or the epochs."
    elif not learned:
        yield "The model has learned little or nothing. Raise the learning rate or the epochs."
    if (stop_rate := STOP_RATE.compute(after)) is not None and stop_rate < 0.8:
        yield "Many answers run on past the expected length. Train longer, and see that few rows are cut."


def judge_preferences(run: Run, before: Outcome, after: Outcome) -> Iterator[str]:
    """Warnings about a run on preferences that did not go well."""
    yield from judge_losses(run, before, after)
    if (ANSWER_LOSS.compute(after) or 0) > 1.5 * (ANSWER_LOSS.compute(before) or 0) + 0.1:
        yield (
            "The good answers have become much less likely too, so read the samples. Lower the learning rate, "
            'raise beta, or with DPO add "sft" to loss_type.'
        )


def judge_rewards(before: Outcome, after: Outcome) -> Iterator[str]:
    """A warning if the reward fell, or rose by no more than chance would."""
    if (reward := REWARD.compute(after)) is None:
        return
    change = reward - (REWARD.compute(before) or 0)
    noise = 2 * math.hypot(REWARD_ERROR.compute(before) or 0, REWARD_ERROR.compute(after) or 0)
    if change < -noise:
        yield "The reward fell. Lower the learning rate."
    elif change <= noise:
        advice = "Train longer, or raise the learning rate."
        yield f"The reward changed by no more than chance would (±{noise:.3f}). {advice}"
