"""Rows of extracted values trade them in training, and nowhere else."""

import json
import re

import pytest

from tests.notebook.test_resume import assert_same
from tests.notebook.test_training_length import BREAK_AT_STEP
from tests.support.kernel import CellError

pytestmark = pytest.mark.model

ROWS = [
    {"prompt": f"Send p{n}x to t{n}x.", "response": json.dumps({"who": f"p{n}x", "to": f"t{n}x"})}
    for n in range(10, 50)
]
WATCH = """
seen, compute_loss = [], trainer.compute_loss
def watch(model, batch, *given, **named):
    parts = [batch["input_ids"], *[batch["labels"].clamp(min=0)] * model.config.is_encoder_decoder]
    text = " ".join(tokenizer.batch_decode(torch.cat(parts, 1)))
    seen.append([model.training, trainer.state.epoch, text])
    return compute_loss(model, batch, *given, **named)
trainer.compute_loss = watch
kit.start_run("""


@pytest.mark.parametrize(("family", "packing"), [("qwen3", False), ("qwen3", True), ("t5", False)])
def test_later_epochs_see_new_rows_and_a_resumed_run_the_same_ones(
    notebook, kernel, adapter, family, packing
):
    changes = {"training.max_steps": -1, "training.num_train_epochs": 3, "quantization.mode": "none"}
    changes |= {"training.save_steps": 2, "training.eval_strategy": "epoch"}
    changes |= {"training.packing": True, "training.max_length": 512} if packing else {}
    kernel.load(notebook(changes, family=family, rows=ROWS))
    kernel.edit("train", "callbacks = [", BREAK_AT_STEP.lstrip())
    kernel.edit("train", "kit.start_run(", WATCH)
    kernel.execute("break_at = None")
    kernel.run_all(until="train")
    seen, steps = kernel.value("[seen, run.progress['steps']]")
    held_out = set(re.findall(r"p(\d+)x", kernel.value("str(eval_rows)")))

    def trips(trains, epochs):
        texts = [text for training, epoch, text in seen if training == trains and int(epoch) in epochs]
        return re.findall(r"Send p(\d+)x to t(\d+)x", " ".join(texts))

    assert all(who == to for who, to in trips(False, range(4))) and trips(False, [2])
    first, later = trips(True, [0])[: len(ROWS) - len(held_out)], trips(True, [1, 2])
    assert first and all(who == to for who, to in first)
    assert sum(who != to for who, to in later) > len(later) / 2
    assert not held_out & {value for who, to in later if who != to for value in (who, to)}
    for _, _, text in seen:  # Each value stands in the input and in the answer.
        values = re.findall(r"[pt]\d+x", text)
        assert all(values.count(value) % 2 == 0 for value in values)

    kernel.edit("settings", '"out"', '"broken"')
    kernel.execute(f"break_at = {steps - 1}")
    with pytest.raises(CellError, match="KeyboardInterrupt"):
        kernel.run_all(until="train")
    kernel.execute("break_at = None")
    kernel.run_all(until="train")
    assert kernel.value("run.resume_point.name").startswith("checkpoint")
    assert_same(adapter("broken"), adapter())
