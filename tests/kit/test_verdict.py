"""One verdict for every task, from made-up outcomes."""

import random

import pytest

from lora_kit.evaluate.grading import ACCURACY
from lora_kit.evaluate.metric import LOSS, Outcome
from lora_kit.evaluate.preferences import wins
from lora_kit.evaluate.rewarded import REWARD
from lora_kit.evaluate.tables import likely_range
from lora_kit.evaluate.verdict import give_verdict
from lora_kit.tasks.preferences import DPOTask
from lora_kit.tasks.rollouts import RolloutTask
from lora_kit.train.runs import Run


def right(share, rows=100, **more):
    return Outcome(None, [], {"accuracy": [float(at < share * rows) for at in range(rows)]}, **more)


def verdict_of(task, before, after, tmp_path):
    return task.verdict(object.__new__(task), Run(tmp_path), task.metrics, before, after)


@pytest.mark.parametrize(
    ("after", "tfidf", "rows", "grade"),
    [(0.9, 0.6, 100, "good"), (0.61, 0.6, 100, "fair"), (0.5, 0.9, 100, "poor"), (0.3, 0.3, 4, "unknown")],
)
def test_the_grade_goes_by_the_best_baseline(after, tfidf, rows, grade, tmp_path):
    before = right(0.2, rows, baselines={"commonest": right(0.25, rows), "tfidf": right(tfidf, rows)})
    assert give_verdict(Run(tmp_path), [ACCURACY], before, right(after, rows)).grade == grade


@pytest.mark.parametrize(
    ("held_out", "stop_rate", "cause"),
    [
        ([1.0, 1.0], 1, "more_rows"),
        ([1.0, 1.5], 1, "overfitted"),
        ([2.0, 2.0], 1, "undertrained"),
        ([1.0, 1.0], 0.1, "runs_on"),
    ],
)
def test_the_advice_follows_the_curves(held_out, stop_rate, cause, tmp_path):
    run = Run(tmp_path)
    run.progress["steps"] = 6
    run.progress["history"] += [{"step": step, "loss": 2 - step / 4} for step in range(6)]
    run.progress["history"] += [{"step": 3 * at, "eval_loss": loss} for at, loss in enumerate(held_out, 1)]
    before = Outcome(2.0, [], {"loss": [2.0] * 30})
    after = Outcome(held_out[-1], [], {"loss": [held_out[-1]] * 30, "stops": [stop_rate]})
    assert give_verdict(run, [LOSS], before, after).cause == cause


def ranked(leads, answer_loss=1.0):
    return Outcome(None, [], {"reward_accuracy": wins(leads), "answer_loss": [answer_loss]})


def test_preferences_that_moved_at_random_are_rarely_called_good(tmp_path):
    generator, before = random.Random(0), ranked([0] * 50)
    noise = (ranked([generator.gauss(0, 1) for _ in range(50)]) for _ in range(200))
    assert sum(verdict_of(DPOTask, before, after, tmp_path).grade == "good" for after in noise) <= 12
    assert verdict_of(DPOTask, before, ranked([1] * 45 + [-1] * 5), tmp_path).grade == "good"


def test_a_model_that_has_unlearned_the_good_answers_is_not_called_good(tmp_path):
    verdict = verdict_of(DPOTask, ranked([0] * 50), ranked([1] * 50, answer_loss=3), tmp_path)
    assert (verdict.grade, verdict.cause) == ("fair", "forgot_answers")


@pytest.mark.parametrize(
    ("gain", "grade", "cause"), [(1, "good", "none"), (0, "poor", "undertrained"), (-1, "poor", "diverged")]
)
def test_rewards_get_the_same_verdict(gain, grade, cause, tmp_path):
    rewards = [-5.0 + at % 3 for at in range(30)]
    before = Outcome(None, [], {"reward": rewards})
    after = Outcome(None, [], {"reward": [reward + gain for reward in reversed(rewards)]})
    verdict = verdict_of(RolloutTask, before, after, tmp_path)
    assert (verdict.grade, verdict.cause) == (grade, cause)
    least, most = likely_range(REWARD, after)
    assert least < REWARD.compute(after) < most < 0
