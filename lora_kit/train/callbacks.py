"""The callbacks that record and guard a run."""

import math
import shutil
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from accelerate.optimizer import AcceleratedOptimizer
from accelerate.utils import gather_object
from peft import PeftModel
from torch.optim.lr_scheduler import LRScheduler
from torch.utils.data import DataLoader
from transformers import TrainerCallback
from transformers import TrainerControl as Control
from transformers import TrainerState as State
from transformers import TrainingArguments as Args

from ..runtime.process import run_again
from ..tokens.encoders import IGNORED
from .runs import Run


class Bookkeeping(TrainerCallback):
    """A callback that does not decide which model comes out, and so is no part of a run's identity."""

    decides_result = False


@dataclass
class RecordProgress(Bookkeeping):
    """Counts the steps, seconds and tokens, and notes the curve of the metric that is `watched`."""

    run: Run
    watched: str = "loss"
    step_began: float = 0
    step_tokens: int = 0
    hook: torch.utils.hooks.RemovableHandle | None = None

    def on_train_begin(
        self, args: Args, state: State, control: Control, model: PeftModel, **_: object
    ) -> None:
        self.remove_hook()  # Training begins again after running out of memory.
        self.hook = model.register_forward_pre_hook(self.count_tokens, with_kwargs=True)

    def remove_hook(self) -> None:
        if self.hook:
            self.hook.remove()

    def count_tokens(self, model: PeftModel, _: object, batch: Mapping[str, torch.Tensor]) -> None:
        if model.training and torch.is_grad_enabled():
            real = batch.get("attention_mask")
            if model.main_input_name == "pixel_values":  # An image encoder's tokens are its patches.
                side = model.config.patch_size
                real = torch.ones_like(batch["pixel_values"][:, 0, side - 1 :: side, side - 1 :: side]).bool()
            elif real is None:  # A packed sequence has padding only after its last trained token.
                real = (batch["labels"] != IGNORED).flip(1).cumsum(1) > 0
            self.step_tokens += int(real.sum())
            if model.config.is_encoder_decoder and "input_ids" in batch:  # It also computes what it writes.
                self.step_tokens += int((batch["labels"] != IGNORED).sum())

    def on_step_begin(self, args: Args, state: State, control: Control, **_: object) -> None:
        self.step_began, self.step_tokens = time.monotonic(), 0

    def on_step_end(self, args: Args, state: State, control: Control, **_: object) -> None:
        if args.device.type == "cuda":
            torch.cuda.synchronize()  # The clock must include what the GPU has queued.
        progress = self.run.progress
        progress["steps"], progress["finished"] = state.global_step, control.should_training_stop
        progress["epochs"] = state.epoch
        progress["seconds"] += time.monotonic() - self.step_began
        progress["tokens"] += sum(gather_object([self.step_tokens]))
        control.should_log |= control.should_training_stop

    def on_train_end(self, args: Args, state: State, control: Control, **_: object) -> None:
        self.run.progress["finished"] = True
        self.remove_hook()

    def on_log(
        self, args: Args, state: State, control: Control, logs: Mapping[str, float], **_: object
    ) -> None:
        for name in logs.keys() & {self.watched, f"eval_{self.watched}"}:
            self.run.progress["history"].append({"step": state.global_step, name: logs[name] or 0.0})


@dataclass
class SealCheckpoints(Bookkeeping):
    """Marks each checkpoint as whole, and deletes this run's others but for the one before it."""

    run: Run
    delete: Callable[[Path], None] = shutil.rmtree

    def on_save(self, args: Args, state: State, control: Control, **_: object) -> None:
        if args.should_save:
            self.run.seal(newest := self.run.folder / f"checkpoint-{state.global_step}")
            found = self.run.checkpoints()
            for other in set(found) - set(found[found.index(newest) :][:2]):
                self.delete(other)


@dataclass
class AfterEachCheckpoint(Bookkeeping):
    """Calls a function with the folder of each new checkpoint."""

    run: Run
    action: Callable[[Path], object]

    def on_save(self, args: Args, state: State, control: Control, **_: object) -> None:
        if args.should_save:
            self.action(self.run.folder / f"checkpoint-{state.global_step}")


@dataclass
class SaveEvery(Bookkeeping):
    """Asks for a checkpoint by the clock, so that a lost runtime costs little."""

    minutes: float
    saved: float = 0

    def on_save(self, args: Args, state: State, control: Control, **_: object) -> None:
        self.saved = time.monotonic()

    on_train_begin = on_save

    def on_step_end(self, args: Args, state: State, control: Control, **_: object) -> None:
        due = time.monotonic() - self.saved >= 60 * self.minutes
        control.should_save |= gather_object([due])[0]  # Several processes go by the first one's clock.


class StopOnBrokenLoss(Bookkeeping):
    """A loss that is no longer a number never recovers."""

    def on_log(
        self, args: Args, state: State, control: Control, logs: Mapping[str, float], **_: object
    ) -> None:
        if not math.isfinite(loss := logs.get("loss", logs.get("eval_loss", 0))):
            overflow = 'This model may overflow in float16: set PRECISION = "float32". Or the'
            raise RuntimeError(
                f"The loss is {loss} at step {state.global_step}. {overflow if args.fp16 else 'Most likely the'} "
                f"learning rate of {args.learning_rate:g} is too high: lower it. Then {run_again()}."
            )


@dataclass
class WatchSkippedSteps(Bookkeeping):
    """In float16, a step whose gradients overflow is skipped, and the loss scale is halved."""

    run: Run
    scale: float = 0

    def on_pre_optimizer_step(
        self, args: Args, state: State, control: Control, optimizer: AcceleratedOptimizer, **_: object
    ) -> None:
        self.scale = optimizer.scaler.get_scale() if optimizer.scaler else 0

    def on_step_end(
        self, args: Args, state: State, control: Control, optimizer: AcceleratedOptimizer, **_: object
    ) -> None:
        # With a fused optimizer, Accelerate's step_was_skipped is never true.
        if not optimizer.scaler or optimizer.scaler.get_scale() >= self.scale:
            return
        skipped, step = self.run.progress["skipped_steps"], state.global_step
        skipped.append(step)
        print(f"Step {step} was skipped: its gradients overflowed float16 at a loss scale of {self.scale:g}.")
        recent = sum(earlier > step - 20 for earlier in skipped)
        if recent >= min(10, state.max_steps):
            raise RuntimeError(
                f"{recent} of the last {min(step, 20)} steps were skipped, so the model is not learning. "
                f'It overflows in float16: set PRECISION = "float32". Then {run_again()}.'
            )


@dataclass
class BeforeEachUpdate(Bookkeeping):
    """Calls a function before each step of the optimizer."""

    action: Callable[[], object]

    def on_pre_optimizer_step(self, args: Args, state: State, control: Control, **_: object) -> None:
        self.action()


class SkipLastEvaluation(Bookkeeping):
    """The finished model is measured in the next section."""

    def on_step_end(self, args: Args, state: State, control: Control, **_: object) -> None:
        control.should_evaluate &= state.global_step < state.max_steps


class RepeatableOrder(Bookkeeping):
    """Rows grouped by length would come in another order after a resume, and with more processes."""

    def on_epoch_begin(
        self, args: Args, state: State, control: Control, train_dataloader: DataLoader, **_: object
    ) -> None:
        if args.train_sampling_strategy == "group_by_length":
            batches = train_dataloader.batch_sampler
            sampler = getattr(batches, "batch_sampler", batches).sampler
            sampler.generator = torch.Generator().manual_seed(args.seed + int(state.epoch))
            processes = 1 if args.accelerator_config.split_batches else args.world_size
            sampler.batch_size = args.train_batch_size * args.gradient_accumulation_steps * processes


@dataclass
class TimeLimit(Bookkeeping):
    """Stops while there is still time to save. The run is then not finished, and Run all goes on with it."""

    run: Run
    minutes: float
    ran_out: bool = False
    began: float = 0
    step_began: float = 0
    longest_round: float = 0  # A step with any evaluation and saving that followed it.

    def on_train_begin(self, args: Args, state: State, control: Control, **_: object) -> None:
        self.step_began = time.monotonic()
        self.began = self.began or self.step_began  # Running out of memory does not renew the budget.

    def on_step_begin(self, args: Args, state: State, control: Control, **_: object) -> None:
        now = time.monotonic()
        self.longest_round, self.step_began = max(self.longest_round, now - self.step_began), now

    def on_step_end(self, args: Args, state: State, control: Control, **_: object) -> None:
        now = time.monotonic()
        next_end = now + max(self.longest_round, now - self.step_began)
        late = next_end + self.longest_round - self.began >= 60 * self.minutes
        if gather_object([late])[0] and not control.should_training_stop:
            self.ran_out = control.should_training_stop = control.should_save = True

    def on_train_end(self, args: Args, state: State, control: Control, **_: object) -> None:
        if self.ran_out:
            self.run.progress["finished"] = False
            print(f"The time budget ended at step {state.global_step}. To go on from there, {run_again()}.")


@dataclass
class WarnOfEqualRewards(Bookkeeping):
    """Warns when all answers to a prompt keep getting the same reward, since nothing is learned then."""

    logs_without_signal: int = 0

    def on_log(
        self, args: Args, state: State, control: Control, logs: Mapping[str, float], **_: object
    ) -> None:
        if "frac_reward_zero_std" in logs:
            self.logs_without_signal = (
                self.logs_without_signal + 1 if logs["frac_reward_zero_std"] == 1 else 0
            )
            if self.logs_without_signal == 3:
                print(
                    "⚠️ All the answers to each prompt keep getting the same reward, so nothing is being learned. "
                    "Add a reward that is easier to earn, raise the temperature, or start from a supervised adapter."
                )


class CatchUpSchedule(Bookkeeping):
    """A checkpoint without the optimizer does not hold the learning rate's schedule either."""

    def on_train_begin(
        self, args: Args, state: State, control: Control, lr_scheduler: LRScheduler, **_: object
    ) -> None:
        with warnings.catch_warnings(action="ignore"):
            while lr_scheduler.last_epoch < state.global_step:
                lr_scheduler.step()


class RequireEvenBatches(Bookkeeping):
    """A process that is left without a last batch would let the others wait."""

    def on_train_begin(
        self, args: Args, state: State, control: Control, train_dataloader: DataLoader, **_: object
    ) -> None:
        if len(set(gather_object([len(train_dataloader)]))) > 1:
            raise RuntimeError("The batches do not divide evenly among the processes. Turn even_batches on.")
