"""Each method's notebook, executed on a tiny model."""

import pytest
import torch

from tests.support.kernel import ROOM_FOR_TWO, CellError
from tests.support.samples import labelled, preferences, sums, write_rows

pytestmark = pytest.mark.model

SHORT_ANSWERS = {"generation.max_completion_length": 6, "generation.num_generations": 4}
COUNTS_VOWELS = '''
VOWELS = """aeiou
"""


def reward(completions, topic, **columns):
    assert set(topic) == {"sums"}
    return [sum(letter in VOWELS for letter in completion[0]["content"]) for completion in completions]
'''


def one_step_then_the_rest(kernel, path):
    """Runs the notebook in two sittings."""
    kernel.load(path)
    kernel.edit("settings", "TIME_LIMIT_MINUTES = 60.0", "TIME_LIMIT_MINUTES = 1e-6")
    assert "time budget ended at step 1" in kernel.run_all(until="train")
    return kernel.run_all(path)


@pytest.mark.parametrize(
    ("method", "rows", "mode"),
    [("dpo", preferences(40), "4bit"), ("kto", labelled(80), "none"), ("reward", preferences(40), "4bit")],
)
def test_preferences_are_learned_resumed_and_merged(
    notebook, kernel, report, assert_same_at_home, tmp_path, method, rows, mode
):
    changes = {"method": method, "quantization.mode": mode, "training.max_steps": 8}
    changes |= {"training.time_limit_minutes": 60, "output.merge": True}
    shown = one_step_then_the_rest(kernel, notebook(changes, rows=rows))
    result = report()
    assert (result["resumed_from_step"], result["steps"]) == (1, 8)
    assert result["after"]["accuracy" if method == "reward" else "reward_accuracy"] == 1
    assert result["after"]["loss"] < 0.9 * result["before"]["loss"]
    assert "with the adapter" in shown and "clearly worse" not in shown
    assert not list((tmp_path / "out").rglob("ref"))  # The reference is not saved.
    assert f"- {method}\n" in (tmp_path / "out/README.md").read_text()
    assert_same_at_home([("Colour 1?", "red")] if method == "reward" else ["Colour 1?", "Colour of it 2?"])


def test_dpo_measures_what_the_trainer_does(notebook, kernel, report):
    kernel.run_all(notebook({"method": "dpo"}, rows=preferences(40)), until="evaluate")
    result = report()
    assert result["history"][0]["loss"] == pytest.approx(0.6931, abs=1e-4)
    assert result["history"][-1]["eval_loss"] == pytest.approx(result["after"]["loss"], rel=1e-3)


def test_kto_shuffles_sorted_labels_and_takes_pairs(notebook, kernel):
    kernel.run_all(notebook({"method": "kto"}, rows=preferences(30)), until="train")
    labels = kernel.value("list(trainer.train_dataset['label'])")
    assert sum(labels) == len(labels) / 2 == 27
    assert labels not in (sorted(labels), [True, False] * 27)
    assert kernel.value("trainer.args.per_device_train_batch_size") > 1


@pytest.mark.parametrize(("method", "mode"), [("grpo", "4bit"), ("rloo", "none")])
def test_rewards_rise(notebook, kernel, report, assert_same_at_home, method, mode):
    changes = {"method": method, "quantization.mode": mode, **SHORT_ANSWERS, "training.max_steps": 20}
    changes |= {
        "rewards.use": ["custom", "length"],
        "rewards.code": COUNTS_VOWELS,
        "rewards.length_weight": 0.5,
    }
    changes["generation.temperature"] = 0.2  # A tiny model's logits are all near zero.
    changes |= {"optimizer.learning_rate": 0.005, "training.time_limit_minutes": 60, "output.merge": True}
    path = notebook(changes, rows=[row | {"topic": "sums"} for row in sums(80)])
    one_step_then_the_rest(kernel, path)
    before, after = report()["before"], report()["after"]
    assert report()["resumed_from_step"] == 1
    assert after["reward"] > before["reward"] + 2 * (before["reward_error"] + after["reward_error"])
    each = after["rewards"]
    assert after["reward"] == pytest.approx(each["reward"] + 0.5 * each["target_length_reward"])
    assert_same_at_home(["What is 2 + 1?", "What is 3 + 1?"])  # These are sampled.

    kernel.edit("own-reward", "aeiou", "xyz")
    kernel.edit("settings", "TIME_LIMIT_MINUTES = 60.0", "TIME_LIMIT_MINUTES = 1e-6")
    assert "this is a new run" in kernel.run_all(until="train")


def test_equal_rewards_are_called_out_early(notebook, kernel):
    changes = {"method": "grpo", **SHORT_ANSWERS, "rewards.use": ["exact_match", "valid_json", "regex"]}
    changes |= {"rewards.pattern": '^never "this"\\n$', "training.keep_best": True}
    shown = kernel.run_all(notebook(changes, rows=[row | {"answer": "a long way off"} for row in sums(40)]))
    assert "nothing is being learned" in shown
    assert "Too few rows to tell" in shown


def test_a_trained_reward_model_serves_as_a_reward(notebook, kernel, report, assert_same_at_home, tmp_path):
    changes = {"method": "reward", "quantization.mode": "none", "output.output_dir": "judge"}
    kernel.run_all(notebook(changes, rows=preferences(40)))
    kernel.execute("row = eval_rows[0]")
    scores = "[model(**tokenizer.apply_chat_template(row['prompt'] + row[side], return_tensors='pt', **TEMPLATE_KWARGS)).logits.item() for side in ('chosen', 'rejected')]"  # noqa: E501
    row, expected = kernel.value("row"), kernel.value(scores)
    assert kernel.value("list(map(float, answer(task.example())))") == pytest.approx(expected, abs=1e-5)
    assert_same_at_home([("Colour 1?", "red"), ("Colour 1?", "No.")], folder="judge")

    changes = {"method": "grpo", **SHORT_ANSWERS, "rewards.use": ["model"], "training.max_steps": 2}
    kernel.run_all(
        notebook(changes | {"rewards.model_id": str(tmp_path / "judge/adapter.zip")}, rows=sums(40))
    )
    asked = f"next(iter(task.rewards))(prompts={[row['prompt']] * 2}, completions={[row['chosen'], row['rejected']]})"
    assert kernel.value(asked) == pytest.approx(expected, abs=1e-3)
    assert report()["after"]["reward"] != report()["before"]["reward"]


@pytest.mark.parametrize("mode", ["4bit", "none"])
def test_an_encoder_decoder_learns(notebook, kernel, report, adapter, assert_same_at_home, mode):
    changes = {"quantization.mode": mode, "training.max_steps": 8, "training.time_limit_minutes": 60}
    shown = one_step_then_the_rest(kernel, notebook(changes | {"output.merge": True}, family="t5"))
    assert report()["after"]["loss"] < 0.9 * report()["before"]["loss"]
    assert report()["history"][-1]["eval_loss"] == pytest.approx(report()["after"]["loss"], rel=0.02)
    assert "clearly worse" not in shown
    moved = {name.split(".")[2] for name, weight in adapter().items() if "lora_B" in name and weight.any()}
    assert moved == {"encoder", "decoder"}
    assert_same_at_home(["Colour 1?", "Colour of it 2?"])


@pytest.mark.parametrize("method", ["dpo", "kto", "reward", "grpo"])
def test_the_worst_batch_of_each_method_can_be_tried(notebook, kernel, adapter, method):
    """The GPU's branch, with memory that runs out once."""
    rewarded = {**SHORT_ANSWERS, "rewards.use": ["length"]} if method == "grpo" else {}
    changes = {
        "method": method,
        "training.max_steps": 2,
        "training.per_device_train_batch_size": 4,
        **rewarded,
    }
    kernel.load(notebook(changes, rows=sums(40) if rewarded else preferences(40)))
    kernel.edit("train", 'if device == "cuda" and', "if")
    kernel.run_all(until="measure")
    kernel.execute(ROOM_FOR_TWO)
    assert "now batch 2" in kernel.run("train")
    assert any(torch.any(weight) for name, weight in adapter().items() if "lora_B" in name)


def test_a_private_file_of_the_wrong_shape_stops_before_the_download(notebook, kernel, tmp_path):
    changes = {"method": "dpo", "data.read_in_notebook": True, "data.source": "private.jsonl"}
    path = notebook(changes)
    write_rows(tmp_path / "private.jsonl", preferences(40))
    assert "36 examples" in kernel.run_all(path, until="train")
    write_rows(tmp_path / "private.jsonl", sums(40))
    with pytest.raises(CellError, match="chosen"):
        kernel.run_all(until="data")


def test_small_updates_are_not_lost_in_bfloat16(notebook, kernel, adapter):
    changes = {"method": "dpo", "training.mixed_precision": "bf16", "optimizer.learning_rate": 1e-5}
    kernel.run_all(
        notebook(changes | {"lora.modules_to_save": ["norm"], "hardware.gpu": "L4"}, rows=preferences(20)),
        until="train",
    )
    assert {weight.dtype for weight in adapter().values()} == {torch.float32}
    norms = [weight for name, weight in adapter().items() if "norm" in name]
    assert norms and all((weight != 1).float().mean() > 0.9 for weight in norms)


def test_a_float32_head_can_generate_beside_float16_layers(notebook, kernel):
    """As TRL does it on a T4: outside autocast."""
    changes = {"method": "grpo", **SHORT_ANSWERS, "rewards.use": ["length"], "training.max_steps": 1}
    changes |= {
        "training.mixed_precision": "fp16",
        "quantization.mode": "none",
        "lora.modules_to_save": ["lm_head"],
    }
    kernel.run_all(notebook(changes, family="llama3_1", rows=sums(20)), until="train")
    assert kernel.value(
        "model.generate(torch.tensor([[5, 6]]), max_new_tokens=2, min_new_tokens=2).shape"
    ) == [1, 4]
