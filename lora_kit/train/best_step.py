"""The callbacks that end a run with its best step."""

from dataclasses import dataclass, field

import torch
from peft import PeftModel, get_peft_model_state_dict, set_peft_model_state_dict
from safetensors.torch import load_file, save_file
from transformers import TrainerCallback
from transformers import TrainerControl as Control
from transformers import TrainerState as State
from transformers import TrainingArguments as Args

from ..evaluate.metric import LOSS, Metric
from .files import atomic_write
from .runs import Run


def best_step(run: Run, metric: Metric) -> int:
    held_out = run.curve(f"eval_{metric.name}")
    return (max if metric.higher_is_better else min)(held_out, key=held_out.__getitem__)


@dataclass
class StopEarly(TrainerCallback):
    """Ends the run after `patience` measurements without a new best."""

    run: Run
    patience: int
    metric: Metric = LOSS

    def on_evaluate(self, args: Args, state: State, control: Control, **_: object) -> None:
        best = best_step(self.run, self.metric)
        since = [step for step in self.run.curve(f"eval_{self.metric.name}") if step > best]
        if len(since) >= self.patience and not control.should_training_stop:
            print(f"Stopping early: the held-out result has not improved since step {best}.")
            self.run.progress["finished"] = control.should_training_stop = True
            control.should_save |= args.save_strategy != "no"


@dataclass
class KeepsWeights(TrainerCallback):
    """Remembers the adapter of one step, to end with. Each checkpoint holds a copy."""

    run: Run
    weights: dict[str, torch.Tensor] | None = field(default=None, kw_only=True)

    def load_weights(self) -> None:
        self.weights = None
        if self.run.resume_point and (file := self.run.resume_point / "best.safetensors").exists():
            self.weights = load_file(file)

    def remember(self, model: PeftModel) -> None:
        weights = get_peft_model_state_dict(model, save_embedding_layers=False)
        self.weights = {name: weight.detach().to("cpu", copy=True) for name, weight in weights.items()}

    def on_save(self, args: Args, state: State, control: Control, **_: object) -> None:
        if self.weights and args.should_save:
            with atomic_write(
                self.run.folder / f"checkpoint-{state.global_step}" / "best.safetensors"
            ) as file:
                save_file(self.weights, file)

    def step_to_keep(self) -> int | None:
        """That of the remembered adapter, or None to end with the last one."""
        raise NotImplementedError

    def restore(self, model: PeftModel) -> None:
        if not self.weights:  # The run was taken up after its last step.
            self.load_weights()
        if self.weights and (step := self.step_to_keep()) is not None:
            set_peft_model_state_dict(model, self.weights)
            print(f"Kept the adapter of step {step}, which did best.")


@dataclass
class KeepBest(KeepsWeights):
    """Ends with the adapter that did best on the held-out rows."""

    metric: Metric = LOSS

    def on_train_begin(self, *_: object, **__: object) -> None:
        self.load_weights()

    def on_evaluate(self, args: Args, state: State, control: Control, model: PeftModel, **_: object) -> None:
        if self.step_to_keep() == state.global_step:
            self.remember(model)

    def step_to_keep(self) -> int:
        return best_step(self.run, self.metric)
