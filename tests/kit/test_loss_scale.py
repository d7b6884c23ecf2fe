"""Steps that float16's gradient scaler skips, with torch's real scaler on a CPU."""

import pytest
import torch

from lora_kit.train.callbacks import WatchSkippedSteps
from lora_kit.train.resuming import prepare_to_resume
from lora_kit.train.runs import Run
from tests.kit.test_hardware import trainer  # noqa: F401

pytestmark = pytest.mark.model


@pytest.fixture
def train(trainer, tmp_path):  # noqa: F811
    def train_with(largest_scale, steps, optimizer="adamw_torch_fused"):
        """The gradients overflow at any loss scale above the largest."""
        scaler, run = torch.amp.GradScaler("cpu"), Run(tmp_path)
        trainer.accelerator.native_amp, trainer.accelerator.scaler = True, scaler
        vars(trainer.args).update(fp16=True, max_steps=steps, save_strategy="no", optim=optimizer)
        vars(trainer.args).update(gradient_accumulation_steps=1)
        weight = next(weight for weight in trainer.model.parameters() if weight.requires_grad)
        weight.register_hook(lambda grad: grad + (torch.inf if scaler.get_scale() > largest_scale else 0))
        trainer.add_callback(WatchSkippedSteps(run))
        prepare_to_resume(trainer, run)
        trainer.train()
        return run.progress["skipped_steps"]

    return train_with


def test_the_scale_starts_low_enough_to_skip_nothing(train):
    assert train(largest_scale=4096, steps=2) == []


@pytest.mark.parametrize("optimizer", ["adamw_torch_fused", "adamw_torch"])
def test_skipped_steps_are_reported(optimizer, train, capsys):
    assert train(largest_scale=512, steps=4, optimizer=optimizer) == [1, 2]
    assert "Step 2 was skipped" in capsys.readouterr().out


@pytest.mark.parametrize(("steps", "skipped"), [(27, 10), (3, 3)])
def test_a_run_that_keeps_skipping_stops(steps, skipped, train):
    with pytest.raises(RuntimeError, match=f"{skipped} of the last {skipped} steps were skipped.*float32"):
        train(largest_scale=0, steps=steps)
