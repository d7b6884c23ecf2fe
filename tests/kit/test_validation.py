"""The rules by which validation rows lengthen a run, and by which the last pass is planned."""

import math
import random
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch

from lora_kit.evaluate.drift import share_unlike
from lora_kit.evaluate.grading import FIELD_ACCURACY
from lora_kit.evaluate.metric import Outcome
from lora_kit.io.answer_kinds import last_answer
from lora_kit.kinds.holding_out import count_held_out
from lora_kit.review.doubts import doubt_answers, least_likely
from lora_kit.tokens.media_ids import MediaIds
from lora_kit.train.runs import Run
from lora_kit.train.schedule import LAST_PASS_SHARE, plan_last_pass
from lora_kit.train.validation import TrainWhileImproving, is_improving, split_validation
from tests.support.samples import chat

pytestmark = pytest.mark.model


def check(wrong, loss_of_wrong=2.0, rows=40):
    return [-loss_of_wrong] * wrong + [math.log(0.99)] * (rows - wrong)


def task_of(answers, kind="labels"):
    items = [{"input_ids": [1000 + at, each], "labels": [-100, each]} for at, each in enumerate(answers)]
    return SimpleNamespace(train_data=items, kind=kind, is_exact=False)


@pytest.mark.parametrize(
    ("checks", "exact", "improving"),
    [
        ([check(40, 9), check(40, 6), check(40, 4)], True, True),  # All are wrong yet, and the loss falls.
        ([check(20, 1), check(15, 2), check(10, 4)], True, True),  # The loss rises, and fewer are wrong.
        ([check(20, 1), check(15, 2), check(10, 4)], False, False),
        ([check(20), check(10), check(14)], True, True),  # One bad check is borne.
        ([check(20), check(10), check(14), check(11)], True, False),
        ([check(20), check(10), check(0)], True, False),
        ([check(40, 2.6), check(40, 2.55), check(40, 2.52)], False, False),
    ],
)
def test_what_counts_as_improving(checks, exact, improving):
    assert is_improving(checks, exact) == improving


def test_prose_that_only_gained_in_its_first_steps_trains_as_planned(tmp_path):
    callback, _, _ = started(tmp_path, kind="long_text")
    note(callback, check(40, 3), check(40, 1.8), check(40, 1.75))
    callback.decide(60, 1)
    assert (callback.run.progress["ended_by"], callback.run.progress["held_steps"]) == ("plateau", 0)


def test_validation_rows_are_spread_over_the_labels_and_spare_rare_labels_and_copies():
    task = task_of([at % 10 for at in range(400)] + [77] * 4)
    task.train_data += task.train_data[:100]
    train, validation = split_validation(task)
    assert sorted(item["labels"][1] for item in validation) == sorted([*range(10)] * 3)
    assert len(train) == len(task.train_data) - 30
    assert not any(item in train for item in validation)
    assert split_validation(task_of(range(159), "json"))[1] == []


def started(tmp_path, minutes=10, kind="labels", validation=40):
    task = task_of(range(200), kind)
    callback = TrainWhileImproving(Run(tmp_path), task, task.train_data[:validation], minutes)
    callback.others, callback.epoch_steps = [], 10
    state, schedule = SimpleNamespace(max_steps=120), SimpleNamespace(lr_lambdas=[lambda at: 1 - at / 120])
    callback.on_train_begin(SimpleNamespace(max_steps=-1), state, None, schedule)
    return callback, state, schedule.lr_lambdas[0]


def note(callback, *checks):
    callback.run.progress["checks"] = [{"step": at, "log_probs": each} for at, each in enumerate(checks)]


@pytest.mark.parametrize(
    ("training_loss", "wrong", "goes_on"), [(1.2, 30, True), (0.1, 30, False), (1.2, 3, False)]
)
def test_a_plateau_ends_no_run_that_has_not_learned_its_own_rows(tmp_path, training_loss, wrong, goes_on):
    callback, _, _ = started(tmp_path)
    note(callback, check(wrong), check(wrong + 1), check(wrong))
    callback.run.progress["history"] = [{"step": 1, "loss": 9.0}, {"step": 2, "loss": training_loss}]
    callback.decide(60, 1)
    assert bool(callback.run.progress["held_steps"]) == goes_on


@pytest.mark.parametrize(
    ("validation", "wrong", "checked", "kept"),
    [
        (40, [20, 0, 0, 30], [20, 40, 60, 120], 40),
        (0, [20, 9, 0], [20, 40, 60], None),
        (0, [20, 15, 9, 0], [20, 40, 60, 80], None),
        (0, [9, 9, 9], [20, 40, 60], None),
    ],
)
def test_training_rows_are_checked_only_where_that_decides_something(
    tmp_path, validation, wrong, checked, kept
):
    callback, state, _ = started(tmp_path, validation=validation)
    callback.log_probs, callback.remember = Mock(side_effect=map(check, wrong)), Mock()
    callback.run.progress["seconds"], state.global_step = 1, 0
    while state.global_step < state.max_steps:
        state.global_step += 1
        callback.on_step_end(None, state, None, model=None)
    callback.run.progress["finished"] = True
    assert [each["step"] for each in callback.run.progress["checks"]] == checked
    assert (callback.run.progress["ended_by"], callback.step_to_keep()) == ("plateau", kept)


@pytest.mark.parametrize("validation", [0, 1])
def test_the_review_asks_again_only_what_the_model_may_not_write(tmp_path, validation):
    """The rows have the same tokens, and differ by their image."""

    def encode(row, train_on=None):
        return [{"input_ids": MediaIds([1, 2], [{"key": last_answer(row)}]), "labels": [-100, 2]}]

    def log_probs(sequences):
        scored.extend(keys := [each["input_ids"].media[0]["key"] for each in sequences])
        return [math.log(chances[key]) for key in keys]

    chances, scored = {"early": 0.9, "late": 0.2, "hard": 0.3, "wrong": 0.01}, []
    rows = [chat("Read it.", key) for key in chances]
    task = Mock(train_data=[encode(row)[0] for row in rows], kind="json", env=Mock(dtype=torch.float32))
    task.log_probs = lambda model, sequences: log_probs(sequences)
    callback = TrainWhileImproving(Run(tmp_path), task, task.train_data[:validation], 1)
    callback.attach(Mock())
    assert not task.learned()
    found = callback.log_probs(Mock(device=torch.device("cpu")))
    callback.run.progress["checks"] = [{"step": 1, "log_probs": found}]  # As a resumed run has them too.
    chances["late"] = 0.6
    scored.clear()
    assert least_likely(rows, encode, 9, log_probs, task.learned()) == [rows[3], rows[2]]
    assert ("early" in scored) == bool(validation)


def test_the_review_doubts_nothing_where_every_row_is_learned_and_none_is_held_out():
    assert doubt_answers([], Outcome(None, [], {}), [FIELD_ACCURACY]) == []


def test_the_rate_is_held_halfway_and_then_decays_to_zero(tmp_path):
    callback, state, rate = started(tmp_path)
    assert (state.max_steps, [rate(at) for at in (0, 60, 90, 120)]) == (120, [1, 0.5, 0.25, 0])
    callback.run.progress["held_steps"] = 400
    callback.move_end(state)
    assert (state.max_steps, [rate(at) for at in (30, 60, 460, 510, 560)]) == (560, [0.75, 0.5, 0.5, 0.25, 0])


@pytest.mark.parametrize(("minutes", "step_seconds", "most"), [(1, 0.5, 96), (600, 0.5, 9 * 120)])
def test_a_run_that_keeps_improving_ends_within_its_budget(tmp_path, minutes, step_seconds, most):
    callback, _, _ = started(tmp_path, minutes)
    note(callback, check(30), check(20), check(10))
    while not (progress := callback.run.progress)["ended_by"]:
        callback.decide(60 + progress["held_steps"], step_seconds)
    assert (progress["ended_by"], progress["held_steps"]) == ("budget", most)


def test_an_earlier_step_is_kept_only_where_it_was_clearly_better(tmp_path):
    callback, _, _ = started(tmp_path)
    callback.run.progress["finished"] = True
    note(callback, check(20), check(5), check(7))
    assert callback.step_to_keep() is None
    note(callback, check(20), check(5), check(15))
    assert callback.step_to_keep() == 1


def test_the_last_pass_never_adds_over_a_third():
    chance = random.Random(0)
    for _ in range(2000):
        new, old, epochs = chance.randrange(300), chance.randrange(1, 3000), chance.uniform(0.1, 30)
        passes, replayed = plan_last_pass(new, old, epochs)
        assert passes * (new + replayed) <= LAST_PASS_SHARE * old * epochs
        assert 0 <= replayed <= new
        assert bool(passes) == (0 < new <= LAST_PASS_SHARE * old * epochs)


def test_enough_rows_are_held_out_for_a_verdict_and_to_see_many_labels():
    assert [count_held_out(rows) for rows in (19, 79, 80, 199, 500, 10_000)] == [0, 7, 20, 20, 50, 200]
    assert count_held_out(10_000, by_head=True) == 1000


def test_only_rows_in_other_words_are_called_unlike_the_training_rows():
    chance = random.Random(0)

    def texts(count, first=0):
        return [
            " ".join(f"w{first + int(chance.paretovariate(0.4))}" for _ in range(8)) for _ in range(count)
        ]

    assert [share_unlike(texts(200), texts(count)) for count in (1, 5, 50, 1000) * 5] == [0] * 20
    assert share_unlike(texts(200), texts(50) + texts(50, first=10**9)) == pytest.approx(0.55, abs=0.1)
    assert share_unlike([""] * 50, [""] * 50) == 0
