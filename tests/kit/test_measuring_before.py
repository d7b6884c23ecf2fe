"""A baseline that has clearly lost stops early, and what was measured before training is kept."""

import json
from dataclasses import replace

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from lora_kit.evaluate import early_stopping, remembering
from lora_kit.evaluate.evaluators import JsonEvaluator
from lora_kit.evaluate.grading import FIELD_ACCURACY, UNCONSTRAINED_FIELDS
from lora_kit.evaluate.metric import Answer
from lora_kit.evaluate.tables import sample_table, score_table
from lora_kit.evaluate.verdict import give_verdict
from lora_kit.runtime.preflight import Environment
from lora_kit.tasks.supervised import SupervisedTask
from lora_kit.tokens.encoders import ChatEncoder
from lora_kit.train.runs import Run
from tests.support.samples import chat
from tests.support.tiny_models import make_tiny_model

pytestmark = pytest.mark.model


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return make_tiny_model(tmp_path_factory.mktemp("model"), "qwen2_5")


@pytest.fixture
def prepared(base, tmp_path):
    def prepared(fields=lambda n: {"mood": "calm"}, held_out=32):
        rows = [chat(f"Row {n}", json.dumps(fields(n))) for n in range(20 + held_out)]
        env = Environment(
            str(base), "main", None, "cpu", torch.float32, False, tmp_path, None, 0, 0, tmp_path
        )
        encoder = ChatEncoder(AutoTokenizer.from_pretrained(base))
        task = SupervisedTask(env, encoder, rows[:20], rows[20:], "json")
        task.max_length, model = 256, AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
        task.prepare_model(model)
        return task, model

    return prepared


def test_a_lost_baseline_stops_and_the_verdict_goes_by_the_one_that_beat_it(prepared, tmp_path):
    task, model = prepared(lambda n: {"mood": "calm", "seats": n})
    before = task.measure_before(model)
    answered = {name: len(side.answers) for name, side in {"before": before, **before.baselines}.items()}
    assert answered == {"before": 16, "commonest": 32, "nearest": 32, "prompted": 16}
    assert len(before.values["loss"]) == 32
    right = [Answer(row["messages"][-1]["content"]) for row in task.eval_rows]
    after = JsonEvaluator(task.encoder, task.train_rows, 256).outcome(task.eval_rows, right)
    after.values[UNCONSTRAINED_FIELDS.name] = [1.0] * 32
    verdict = give_verdict(Run(tmp_path), [UNCONSTRAINED_FIELDS, FIELD_ACCURACY], before, after)
    assert verdict.grade == "good" and "against 50%" in verdict.text
    assert "Before (16 answers)" in score_table([FIELD_ACCURACY], before, after)
    assert list(sample_table(before, after)["Expected"]) == list(sample_table(before, after)["After"])


def test_one_that_has_not_lost_is_measured_as_if_in_one_go(prepared, monkeypatch):
    task, model = prepared(lambda n: {"seats": 1000 + n} | ({"row": n} if n % 3 else {}))
    in_parts = task.measure_before(model)
    (task.env.folder / remembering.FILE).unlink()
    monkeypatch.setitem(early_stopping.FIRST_ROWS, "cpu", 32)
    whole = task.measure_before(model)
    for ours, plain in ((in_parts, whole), (in_parts.baselines["prompted"], whole.baselines["prompted"])):
        assert len(ours.samples) == 32 and ours.samples == plain.samples
        assert ours.values[FIELD_ACCURACY.name] == plain.values[FIELD_ACCURACY.name]
        assert {name: ours.mean(name) for name in ours.values} == {
            name: plain.mean(name) for name in plain.values
        }


def other_weights(task, model):
    model.model.layers[1].mlp.up_proj.weight.data *= 2


def other_rows(task, model):
    task.train_rows = task.train_rows[1:]


def other_precision(task, model):
    task.env = replace(task.env, dtype=torch.bfloat16)


def torn_file(task, model):
    path = task.env.folder / remembering.FILE
    path.write_bytes(path.read_bytes()[:200])


@pytest.mark.parametrize("change", [None, other_weights, other_rows, other_precision, torn_file])
def test_the_scores_are_kept_until_something_changes(prepared, change):
    task, model = prepared(held_out=2)
    first = task.measure_before(model)
    (task, model), passes = prepared(held_out=2), []
    model.get_input_embeddings().register_forward_pre_hook(lambda *_: passes.append(1))
    if change:
        change(task, model)
    again = task.measure_before(model)
    assert bool(passes) == bool(change)
    assert change or again == first
