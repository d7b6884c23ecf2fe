"""Training that survives a disconnect, keeps to the clock, and stops when the loss goes wrong."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from peft import get_peft_model_state_dict, set_peft_model_state_dict
from safetensors.torch import load_file, save_file
from transformers import TrainerCallback


def train_and_save(trainer: Any, run: Any, **options: Any) -> dict[str, Any]:
    """Train, continuing from the run's newest whole checkpoint, and save the adapter. Returns the progress."""
    return Supervisor(trainer, run, **options).train()


class Supervisor(TrainerCallback):
    def __init__(
        self,
        trainer: Any,
        run: Any,
        save_every_minutes: float = 0,
        time_limit_minutes: float = 0,
        keep_best: bool = False,
        patience: int = 0,
        after_save: Callable[[Path], None] | None = None,
    ) -> None:
        self.trainer, self.run, self.after_save = trainer, run, after_save
        self.save_every, self.time_limit = (
            60 * save_every_minutes or math.inf,
            60 * time_limit_minutes or math.inf,
        )
        self.keep_best, self.patience = keep_best, patience
        self.best: dict[str, torch.Tensor] = {}
        self.progress: dict[str, Any] = {
            "steps": 0,
            "seconds": 0.0,
            "tokens": 0,
            "finished": False,
            "history": [],
        }
        self.out_of_time = False
        self.started = self.saved = self.step_began = time.monotonic()
        self.longest_round = 0.0  # A step with any evaluation and saving that followed it.

    def train(self) -> dict[str, Any]:
        model = self.trainer.model
        source, progress = self.run.newest_whole()
        self.progress = progress or self.progress
        resumed_from = self.progress["steps"] or None
        if source and (source / "best.safetensors").exists():
            self.best = load_file(source / "best.safetensors")
        if self.progress["finished"]:
            print("This run is finished already, so it is not trained again. Change a setting for a new one.")
            set_peft_model_state_dict(model, load_file(source / "adapter_model.safetensors"))
        else:
            self._train_from(source)
        if self.best:
            set_peft_model_state_dict(model, self.best)
            print(
                f"Kept the adapter of step {min(self._evaluations())[1]}, which had the lowest held-out loss."
            )
        if source != self.run.adapter:
            model.save_pretrained(self.run.adapter, save_embedding_layers=False)
            self.trainer.processing_class.save_pretrained(self.run.adapter)
            model.generation_config.to_json_file(self.run.adapter / "generation_config.json")
            (self.run.adapter / "README.md").unlink(missing_ok=True)  # PEFT's blank form.
            self.run.seal(self.run.adapter, self.progress)
        return {**self.progress, "resumed_from_step": resumed_from}

    def _train_from(self, checkpoint: Path | None) -> None:
        trainer = self.trainer
        if checkpoint:
            print(f"Continuing from step {self.progress['steps']}.")
            if not trainer.args.fp16:
                trainer._load_scaler = lambda _: None  # The checkpoint may be from a GPU that used float16.
        trainer.create_model_card = lambda **_: None  # TRL would overwrite README.md at each checkpoint.
        trainer.add_callback(self)
        counter = trainer.model.register_forward_pre_hook(self._count_tokens, with_kwargs=True)
        try:
            trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
        finally:
            counter.remove()
            trainer.optimizer = trainer.lr_scheduler = None
            trainer.callback_handler.optimizer = trainer.callback_handler.lr_scheduler = None
            trainer.accelerator.free_memory()
        self.progress["finished"] = not self.out_of_time
        if self.out_of_time:
            print(
                f"The time budget ended at step {self.progress['steps']}. Run all again to go on from there."
            )

    def _count_tokens(self, model: Any, _: Any, batch: dict[str, Any]) -> None:
        if model.training:
            # Padding follows a sequence's last trained token.
            trained = (batch["labels"] != -100).flip(1).cumsum(1) > 0
            self.progress["tokens"] += int(trained.sum())

    def _evaluations(self) -> list[tuple[float, int]]:
        return [
            (entry["eval_loss"], entry["step"]) for entry in self.progress["history"] if "eval_loss" in entry
        ]

    def on_epoch_begin(self, args: Any, state: Any, control: Any, train_dataloader: Any, **_: Any) -> None:
        if args.train_sampling_strategy == "group_by_length":
            # Left to the global generator, the order would differ after a resume.
            order = torch.Generator().manual_seed(args.seed + int(state.epoch))
            train_dataloader.batch_sampler.sampler.generator = order

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        now = time.monotonic()
        self.longest_round, self.step_began = max(self.longest_round, now - self.step_began), now

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        now = time.monotonic()
        self.progress["steps"] = state.global_step
        self.progress["seconds"] += now - self.step_began
        next_end = now + max(self.longest_round, now - self.step_began)
        if control.should_training_stop:
            self.progress["finished"] = control.should_log = True
            control.should_save |= args.save_strategy != "no"
        elif next_end + self.longest_round - self.started >= self.time_limit:
            self.out_of_time = control.should_training_stop = control.should_save = True
        control.should_save |= next_end - self.saved >= self.save_every

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, Any], **_: Any) -> None:
        for name in ("loss", "eval_loss"):
            if name in logs:
                self.progress["history"].append({"step": state.global_step, name: logs[name]})
                if not math.isfinite(logs[name]):
                    cause = (
                        'This model may overflow in float16: set PRECISION = "float32". Or the' * args.fp16
                    )
                    raise RuntimeError(
                        f"The loss is {logs[name]} at step {state.global_step}. {cause or 'Most likely the'} "
                        f"learning rate of {args.learning_rate:g} is too high: lower it. Then Run all."
                    )

    def on_evaluate(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        evaluations = self._evaluations()
        since_best = len(evaluations) - 1 - evaluations.index(min(evaluations))
        if self.keep_best and not since_best:
            weights = get_peft_model_state_dict(self.trainer.model, save_embedding_layers=False)
            self.best = {name: weight.detach().to("cpu", copy=True) for name, weight in weights.items()}
        if self.patience and since_best >= self.patience and not control.should_training_stop:
            print(f"Stopping early: the held-out loss has not improved since step {min(evaluations)[1]}.")
            self.progress["finished"] = control.should_training_stop = True
            control.should_save |= args.save_strategy != "no"

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        checkpoint = self.run.folder / f"checkpoint-{state.global_step}"
        if self.best:
            save_file(self.best, checkpoint / "best.safetensors")
        self.run.seal(checkpoint, self.progress)
        for old in self.run.checkpoints()[2:]:
            self.run.discard(old)
        if self.after_save:
            self.after_save(checkpoint)
        self.saved = time.monotonic()
