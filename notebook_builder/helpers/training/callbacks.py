"""Training that survives a disconnect, keeps to the clock, and stops when the loss goes wrong."""

import math
import time
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import torch
from peft import get_peft_model_state_dict, set_peft_model_state_dict
from safetensors.torch import load_file, save_file
from torch import distributed
from transformers import TrainerCallback


def train_and_save(trainer: Any, run: Any, **options: Any) -> dict[str, Any]:
    """Train, continuing from the run's newest whole checkpoint, and save the adapter. Returns the progress."""
    return Supervisor(trainer, run, **options).train()


def _save_adapter(model: Any, folder: Path) -> None:
    model.save_pretrained(folder)


def _load_adapter(model: Any, folder: Path) -> None:
    set_peft_model_state_dict(model, load_file(folder / "adapter_model.safetensors"))


def _from_each(value: Any) -> list[Any]:
    """Every process's value, the first one's first. Each waits here for the others."""
    if not distributed.is_initialized():
        return [value]
    values = [None] * distributed.get_world_size()
    distributed.all_gather_object(values, value)
    return values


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
        save_weights: Callable[[Any, Path], None] | None = None,
        load_weights: Callable[[Any, Path], None] | None = None,
    ) -> None:
        self.save_weights, self.load_weights = save_weights or _save_adapter, load_weights or _load_adapter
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
        self.writes = trainer.is_world_process_zero()
        self.step_tokens = 0
        self.out_of_time = False
        self.logs_without_signal = 0
        self.started = self.saved = self.step_began = time.monotonic()
        self.longest_round = 0.0  # A step with any evaluation and saving that followed it.

    def train(self) -> dict[str, Any]:
        model = self.trainer.model
        # The reference adapter that TRL adds is made anew on every run, and need not be saved.
        model.save_pretrained = partial(
            model.save_pretrained, selected_adapters=["default"], save_embedding_layers=False
        )
        source, progress = _from_each(self.run.newest_whole() if self.writes else None)[0]
        self.progress = progress or self.progress
        resumed_from = self.progress["steps"] or None
        if source and (source / "best.safetensors").exists():
            self.best = load_file(source / "best.safetensors")
        if self.progress["finished"]:
            print("This run is finished already, so it is not trained again. Change a setting for a new one.")
            (self.load_weights if source == self.run.adapter else _load_adapter)(model, source)
        else:
            self._train_from(source)
        if self.best:
            set_peft_model_state_dict(model, self.best)
            print(
                f"Kept the adapter of step {min(self._evaluations())[1]}, which did best on the held-out rows."
            )
        if source != self.run.adapter and self.writes:
            self.save_weights(model, self.run.adapter)
            self.trainer.processing_class.save_pretrained(self.run.adapter)
            if model.can_generate():
                model.generation_config.to_json_file(self.run.adapter / "generation_config.json")
            (self.run.adapter / "README.md").unlink(missing_ok=True)  # PEFT's blank form.
            self.run.seal(self.run.adapter, self.progress)
        peak = max(_from_each(torch.cuda.max_memory_allocated() if torch.cuda.is_available() else 0))
        return {**self.progress, "resumed_from_step": resumed_from, "peak_bytes": peak}

    def _train_from(self, checkpoint: Path | None) -> None:
        trainer = self.trainer
        if checkpoint:
            print(f"Continuing from step {self.progress['steps']}.")
            if not trainer.args.fp16:
                trainer._load_scaler = lambda _: None  # The checkpoint may be from a GPU that used float16.
        trainer.create_model_card = lambda **_: None  # TRL would overwrite README.md at each checkpoint.
        trainer.add_callback(self)
        counter = trainer.model.register_forward_pre_hook(self._count_tokens, with_kwargs=True)
        # Accelerate casts to float16 only on a GPU, and the trained weights are float32.
        by_hand = trainer.args.fp16 and not trainer.accelerator.native_amp
        try:
            with torch.autocast("cpu", torch.float16, cache_enabled=False) if by_hand else nullcontext():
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
        if not (model.training and torch.is_grad_enabled()):
            return
        if (
            real := batch.get("attention_mask")
        ) is None:  # Padding follows a packed sequence's last trained token.
            real = (batch["labels"] != -100).flip(1).cumsum(1) > 0
        self.step_tokens += int(real.sum())
        if self.trainer.model.config.is_encoder_decoder:
            self.step_tokens += int((batch["labels"] != -100).sum())

    def _evaluations(self) -> list[tuple[float, int]]:
        """Each held-out measurement with its step. Lower is better."""
        measured = [
            entry for entry in self.progress["history"] if entry.keys() & {"eval_loss", "eval_reward"}
        ]
        return [(entry.get("eval_loss", -entry.get("eval_reward", 0)), entry["step"]) for entry in measured]

    def on_train_begin(
        self, args: Any, state: Any, control: Any, lr_scheduler: Any, train_dataloader: Any, **_: Any
    ) -> None:
        if not args.accelerator_config.even_batches and len(set(_from_each(len(train_dataloader)))) > 1:
            raise RuntimeError("The batches do not divide evenly among the processes. Turn even_batches on.")
        with warnings.catch_warnings(action="ignore"):
            while lr_scheduler.last_epoch < state.global_step and args.save_only_model:
                lr_scheduler.step()  # Such a checkpoint does not hold the schedule.

    def on_epoch_begin(self, args: Any, state: Any, control: Any, train_dataloader: Any, **_: Any) -> None:
        if args.train_sampling_strategy == "group_by_length":
            batches = train_dataloader.batch_sampler
            sampler = getattr(batches, "batch_sampler", batches).sampler
            # Left to the trainer, the order would differ after a resume, and with the number of processes.
            sampler.generator = torch.Generator().manual_seed(args.seed + int(state.epoch))
            processes = 1 if args.accelerator_config.split_batches else args.world_size
            sampler.batch_size = args.train_batch_size * args.gradient_accumulation_steps * processes

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        now = time.monotonic()
        self.longest_round, self.step_began = max(self.longest_round, now - self.step_began), now

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if args.device.type == "cuda":
            torch.cuda.synchronize()  # The clock must include what the GPU has queued.
        now = time.monotonic()
        self.progress["steps"] = state.global_step
        self.progress["seconds"] += now - self.step_began
        next_end = now + max(self.longest_round, now - self.step_began)
        late, due = (
            next_end + self.longest_round - self.started >= self.time_limit,
            next_end - self.saved >= self.save_every,
        )
        reports, self.step_tokens = _from_each((self.step_tokens, late, due)), 0
        self.progress["tokens"] += sum(tokens for tokens, *_ in reports)
        late, due = reports[0][1:]  # All go by one clock.
        if control.should_training_stop:
            self.progress["finished"] = control.should_log = True
            control.should_save |= args.save_strategy != "no"
        elif late:
            self.out_of_time = control.should_training_stop = control.should_save = True
        control.should_save |= due

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, Any], **_: Any) -> None:
        if not math.isfinite(loss := logs.get("loss", logs.get("eval_loss", 0))):
            cause = 'This model may overflow in float16: set PRECISION = "float32". Or the' * args.fp16
            raise RuntimeError(
                f"The loss is {loss} at step {state.global_step}. {cause or 'Most likely the'} "
                f"learning rate of {args.learning_rate:g} is too high: lower it. Then Run all."
            )
        # With rewards the loss stays near zero, and says nothing.
        for name in ("reward", "eval_reward") if hasattr(args, "num_generations") else ("loss", "eval_loss"):
            if name in logs:
                self.progress["history"].append({"step": state.global_step, name: logs[name] or 0.0})
        if "frac_reward_zero_std" in logs:
            self.logs_without_signal = (self.logs_without_signal + 1) * (logs["frac_reward_zero_std"] == 1)
            if self.logs_without_signal == 3:
                print(
                    "⚠️ All the answers to each prompt keep getting the same reward, so nothing is being learned. "
                    "Add a reward that is easier to earn, raise the temperature, or start from a supervised adapter."
                )

    def on_evaluate(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        evaluations = self._evaluations()
        since_best = len(evaluations) - 1 - evaluations.index(min(evaluations))
        if self.keep_best and not since_best:
            weights = get_peft_model_state_dict(self.trainer.model, save_embedding_layers=False)
            self.best = {name: weight.detach().to("cpu", copy=True) for name, weight in weights.items()}
        if self.patience and since_best >= self.patience and not control.should_training_stop:
            print(f"Stopping early: the held-out result has not improved since step {min(evaluations)[1]}.")
            self.progress["finished"] = control.should_training_stop = True
            control.should_save |= args.save_strategy != "no"

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        _from_each(None)  # Each process has then written its part.
        if not self.writes:
            return
        checkpoint = self.run.folder / f"checkpoint-{state.global_step}"
        if self.best:
            save_file(self.best, checkpoint / "best.safetensors")
        self.run.seal(checkpoint, self.progress)
        for old in self.run.checkpoints()[2:]:
            self.run.discard(old)
        if self.after_save:
            self.after_save(checkpoint)
        self.saved = time.monotonic()
