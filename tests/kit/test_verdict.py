"""One verdict for every task, from made-up outcomes."""

import random

import pytest
from scipy.stats import binomtest

from lora_kit.evaluate.grading import ACCURACY, grade_exact_text
from lora_kit.evaluate.metric import LOSS, Answer, Outcome
from lora_kit.evaluate.predictions import label_table
from lora_kit.evaluate.preferences import wins
from lora_kit.evaluate.rewarded import REWARD
from lora_kit.evaluate.significance import chance_of_gain
from lora_kit.evaluate.tables import likely_range
from lora_kit.evaluate.tfidf import nearest_texts
from lora_kit.evaluate.verdict import give_verdict
from lora_kit.io.answer_kinds import is_exact_text
from lora_kit.tasks.preferences import DPOTask, RewardModelTask
from lora_kit.tasks.rollouts import RolloutTask
from lora_kit.train.runs import Run
from tests.support.samples import chat


def right(share, rows=100, **more):
    return Outcome(None, [], {"accuracy": [float(at < share * rows) for at in range(rows)]}, **more)


def verdict_of(task, before, after, tmp_path):
    return task.verdict(object.__new__(task), Run(tmp_path), task.metrics, before, after)


@pytest.mark.parametrize(
    ("after", "tfidf", "rows", "grade"),
    [
        (0.9, 0.6, 100, "good"),
        (0.61, 0.6, 100, "fair"),
        (0.5, 0.9, 100, "poor"),
        (0.27, 0.25, 100, "unclear"),
        (1, 0.2, 19, "unknown"),
    ],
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
        ([2.05, 2.1], 1, "diverged"),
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


def test_a_reward_model_must_beat_chance_and_not_only_its_random_head(tmp_path):
    task = object.__new__(RewardModelTask)
    task.eval_data = [{}] * 200
    before = right(0.38, 200, baselines=task.baselines(None))
    assert verdict_of(RewardModelTask, before, right(0.5, 200), tmp_path).grade == "unclear"
    assert verdict_of(RewardModelTask, before, right(0.7, 200), tmp_path).grade == "good"


def test_a_model_that_has_unlearned_the_good_answers_is_not_called_good(tmp_path):
    verdict = verdict_of(DPOTask, ranked([0] * 50), ranked([1] * 50, answer_loss=3), tmp_path)
    assert (verdict.grade, verdict.cause) == ("fair", "forgot_answers")


@pytest.mark.parametrize(
    ("gain", "grade", "cause"),
    [(1, "good", "none"), (0, "unclear", "undertrained"), (-1, "poor", "diverged")],
)
def test_rewards_get_the_same_verdict(gain, grade, cause, tmp_path):
    rewards = [-5.0 + at % 3 for at in range(30)]
    before = Outcome(None, [], {"reward": rewards})
    after = Outcome(None, [], {"reward": [reward + gain for reward in reversed(rewards)]})
    verdict = verdict_of(RolloutTask, before, after, tmp_path)
    assert (verdict.grade, verdict.cause) == (grade, cause)
    least, most = likely_range(REWARD, after)
    assert least < REWARD.compute(after) < most < 0


@pytest.mark.parametrize("rows", [20, 60])
@pytest.mark.parametrize(
    "draw",
    [lambda chance: float(chance.random() < 0.8), lambda chance: chance.lognormvariate(0, 2)],
    ids=["binary", "skewed"],
)
def test_with_no_true_gain_at_most_one_verdict_in_twenty_says_better(draw, rows, tmp_path):
    chance = random.Random(rows)

    def outcome():
        return Outcome(None, [], {"accuracy": [draw(chance) for _ in range(rows)]})

    grades = [give_verdict(Run(tmp_path), [ACCURACY], outcome(), outcome()).grade for _ in range(300)]
    assert grades.count("good") + grades.count("fair") <= 15
    assert grades.count("poor") <= 15


def test_right_and_wrong_answers_get_the_exact_sign_test():
    gaps = [1] * 9 + [-1] * 2 + [0] * 50
    assert chance_of_gain(gaps) == pytest.approx(binomtest(9, 11, alternative="greater").pvalue)
    assert chance_of_gain([0.1 * at for at in range(1, 7)]) == pytest.approx(2**-6, abs=0.006)


def answered(misses):
    """Ten rows of each of 20 labels. The first labels are missed so often."""
    pairs = [
        (f"L{label}", "L19" if at < dict(enumerate(misses)).get(label, 0) else f"L{label}")
        for label in range(20)
        for at in range(10)
    ]
    values = {"accuracy": [float(expected == answer) for expected, answer in pairs]}
    return Outcome(None, [("?", *pair) for pair in pairs], values, [Answer(answer) for _, answer in pairs])


@pytest.mark.parametrize(
    ("misses", "named"), [([1, 1, 1], False), ([2], False), ([3] * 15, False), ([7, 1, 1], True)]
)
def test_the_advice_names_a_label_only_with_evidence(misses, named, tmp_path):
    verdict = give_verdict(Run(tmp_path), [ACCURACY], right(0.05, 200), answered(misses), {"L0": 30})
    assert (verdict.cause == "few_rows_of_labels") == ("L0 (30 now)" in verdict.text) == named
    assert "L1 " not in verdict.text
    assert f"It got {sum(misses)} of them wrong" in verdict.text


@pytest.mark.parametrize(
    ("answer", "exact"),
    [
        ("SELECT name FROM city WHERE size > {}", True),
        ("tar -xzf backup{}.tgz", True),
        ("total = sum(prices[:{}])", True),
        ("Your parcel arrives in {} days (or sooner) - sorry!", False),
        ("It costs ${}, with tax.", False),
    ],
)
def test_code_is_told_from_prose(answer, exact):
    assert is_exact_text([chat("?", answer.format(number)) for number in range(100)]) == exact


def test_a_language_of_few_words_is_exact_text():
    chance = random.Random(0)
    assert is_exact_text(
        [chat("?", " ".join(chance.choices(["up", "down", "stop"], k=6))) for _ in range(100)]
    )


@pytest.mark.parametrize(
    ("expected", "answer", "right"),
    [
        ("SELECT a FROM t WHERE b = 'X';", "select a  from T where b='X'", True),
        ("SELECT a FROM t WHERE b = 'X'", "SELECT a FROM t WHERE b = 'x'", False),
        ("ls -R", "ls -r", False),
        ("rm -r ./a", "rm -r . /a", False),
        ('echo "a b"', 'echo "a  b"', False),
    ],
)
def test_exact_text_is_normalised_only_where_the_meaning_stays(expected, answer, right):
    assert grade_exact_text(expected, answer)["accuracy"] == right


def test_the_table_by_label_opens_with_the_most_missed():
    table = label_table(answered([1, 7]), {"L1": 30}).to_numpy().tolist()
    assert table[0] == ["L1", "3 of 10", "3 of 3", "30"]
    assert ["L19", "10 of 10", "10 of 18", "0"] in table


def test_the_nearest_row_goes_by_rare_words_their_order_and_characters_where_there_are_no_spaces():
    known = ["the left then right", "the right then left", "the rare word", "", "今日は雨です", "明日は晴れ"]
    asked = ["right then left", "left then right", "the the rare", "今日は雨かな", "nothing alike"]
    assert nearest_texts(known, asked) == [1, 0, 2, 4, 0]


@pytest.mark.parametrize(("probe", "cause"), [(0.83, "use_a_classifier"), (0.79, "more_rows")])
def test_a_chat_model_behind_a_small_encoder_is_sent_to_the_classifier(probe, cause, tmp_path):
    before = right(0.1)._replace(baselines={"commonest": right(0.1), "text_probe": right(probe)})
    assert give_verdict(Run(tmp_path), [ACCURACY], before, right(0.8)).cause == cause
