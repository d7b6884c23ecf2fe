"""Going on with smaller batches after training has run out of memory."""

import re
from collections.abc import Iterator
from types import TracebackType

from transformers import Trainer, set_seed
from transformers.integrations.neftune import deactivate_neftune

from ..runtime.hardware import OUT_OF_MEMORY
from ..runtime.process import run_again
from .brief_runs import copy_weights, restore_weights
from .files import write_json
from .fitting import step_down
from .runs import Run, read_manifest


class StepDownAndResume:
    """Goes around trainer.train(). The rows per step, and so the run's identity, stay the same."""

    def __init__(self, trainer: Trainer, run: Run, least_batch: int = 1) -> None:
        self.trainer, self.run, self.least_batch, self.pending = trainer, run, least_batch, True
        self.optimizers = trainer.optimizer, trainer.lr_scheduler
        # Before its first checkpoint, a run can only go back to its start.
        needs_start = not run.resume_point and trainer.args.world_size == 1
        self.start = copy_weights(trainer.model) if needs_start else {}
        limit = read_manifest(run.folder / "run.json").get("memory_limit")
        while limit and not run.progress["finished"] and self.memory_use() > limit and self.use_less():
            pass

    def memory_use(self) -> list[int]:
        """Each step down makes this list compare as smaller."""
        args, kept = self.trainer.args, getattr(self.trainer.model, "tokens_kept", 0)
        return [args.per_device_train_batch_size, int(not args.activation_checkpointing), kept]

    def use_less(self) -> bool:
        base = self.trainer.model.get_base_model()
        if not (self.trainer.args.activation_checkpointing and getattr(base, "tokens_kept", 0)):
            return step_down(self.trainer, self.least_batch)
        base.tokens_kept = 0  # All at once, since each try costs the steps since the last checkpoint.
        print("Out of memory: every layer now recomputes.")
        return True

    def __enter__(self) -> None:
        self.pending = False

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> bool:
        try:
            if isinstance(error, RuntimeError) and re.search(OUT_OF_MEMORY, repr(error)):
                self.lower_limit(error)
                self.rewind()
                self.pending = True
        finally:
            if not self.pending:
                del self.trainer, self.optimizers, self.start  # Else free_model could not free the model.
        return self.pending

    def lower_limit(self, error: RuntimeError) -> None:
        if not self.use_less():
            advice = "In the settings, lower the max length or the rank r, or choose a smaller model."
            raise RuntimeError(f"Training ran out of memory, even at the smallest batch. {advice}") from error
        mark = {"identity": self.run.identity, "memory_limit": self.memory_use()}
        write_json(self.run.folder / "run.json", mark)
        if self.trainer.args.world_size > 1:  # The other processes are waiting for this one's gradients.
            raise RuntimeError(
                f"A GPU ran out of memory. To go on with less of it, {run_again()}."
            ) from error

    def rewind(self) -> None:
        """Drop what the broken step has left, and go back to the newest checkpoint."""
        trainer = self.trainer
        trainer.model.zero_grad()
        trainer.optimizer, trainer.lr_scheduler = self.optimizers
        if scaler := trainer.accelerator.scaler:
            scaler._per_optimizer_states.clear()
        if getattr(
            trainer, "_buffered_inputs", None
        ):  # TRL's generated answers, cut to the earlier batch size.
            trainer._buffered_inputs = None
        if hook := getattr(trainer, "neftune_hook_handle", None):
            deactivate_neftune(trainer.model, hook, trainer.accelerator)
        self.run.find_resume_point()
        if not self.run.resume_point:
            restore_weights(trainer.model, self.start)
            set_seed(trainer.args.seed)
        print(f"Continuing from step {self.run.progress['steps']}.")


def training_attempts(trainer: Trainer, run: Run, least_batch: int = 1) -> Iterator[StepDownAndResume]:
    """Context managers to call trainer.train() in, until one ends without running out of memory.

    Train inside each. One that runs out of memory is followed by another, which resumes with less.
    """
    if not run.progress["finished"]:
        recovery = StepDownAndResume(trainer, run, least_batch)
        while recovery.pending:
            yield recovery
