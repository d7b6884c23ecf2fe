"""The released module `helpers.training`, whose one Supervisor did the work of today's callbacks."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TypedDict, Unpack
from unittest.mock import patch

import torch
from accelerate.utils import gather_object
from peft import PeftModel, get_peft_model_state_dict
from safetensors.torch import load_file
from transformers import Trainer, TrainerCallback

from ..helpers.metrics.metric import LOSS
from ..helpers.metrics.rewarded import REWARD
from ..helpers.training import callbacks
from ..helpers.training.resuming import prepare_to_resume, save_adapter
from ..helpers.training.runs import Progress
from .runs import Run, RunWithReleasedSeals

__all__ = ["Supervisor", "train_and_save"]


class FinalProgress(Progress):
    resumed_from_step: int | None
    peak_bytes: int


class Options(TypedDict, total=False):
    save_every_minutes: float
    time_limit_minutes: float
    keep_best: bool
    patience: int
    after_save: Callable[[Path], None] | None
    save_weights: Callable[[PeftModel, Path], None] | None
    load_weights: Callable[[PeftModel, Path], None] | None


def train_and_save(trainer: Trainer, run: Run, **options: Unpack[Options]) -> FinalProgress:
    return Supervisor(trainer, run, **options).train()


def _passed_on(event: str, *names: str) -> Callable[..., None]:
    """A method that hands the event to each part. `names` are the arguments that it also took by position."""

    def method(self: "Supervisor", *values: object, **named: object) -> None:
        given = {"model": self.trainer.model, **named}
        given.update(zip(("args", "state", "control", *names), values, strict=False))
        if event == "on_train_end":
            self.progress["finished"] = True
        for part in self._parts:
            # The recorder's hook on the model is set and removed by `train`.
            if part is not self._recorder or event not in ("on_train_begin", "on_train_end"):
                getattr(part, event)(**given)

    return method


class Supervisor(TrainerCallback):
    def __init__(
        self,
        trainer: Trainer,
        run: Run,
        save_every_minutes: float = 0,
        time_limit_minutes: float = 0,
        keep_best: bool = False,
        patience: int = 0,
        after_save: Callable[[Path], None] | None = None,
        save_weights: Callable[[PeftModel, Path], None] | None = None,
        load_weights: Callable[[PeftModel, Path], None] | None = None,
    ) -> None:
        self.trainer, self.run, self.save_weights, self.load_weights = (
            trainer,
            run,
            save_weights,
            load_weights,
        )
        self._run = live = RunWithReleasedSeals(run.folder, run.identity)
        args, two_parts = trainer.args, trainer.model.config.is_encoder_decoder
        watched = REWARD if hasattr(args, "num_generations") else LOSS
        recorder = callbacks.RecordProgressOfBothParts if two_parts else callbacks.RecordProgress
        self._recorder, self._best = recorder(live, watched.name), callbacks.KeepBest(live, watched)
        wanted = [  # In the notebook's order, since the best weights must be in a checkpoint before its seal.
            self._recorder,
            callbacks.StopOnBrokenLoss(),
            callbacks.RepeatableOrder(),
            callbacks.WarnOfEqualRewards(),
            not args.accelerator_config.even_batches and callbacks.RequireEvenBatches(),
            args.save_only_model and callbacks.CatchUpSchedule(),
            time_limit_minutes and callbacks.TimeLimit(live, time_limit_minutes),
            patience and callbacks.StopEarly(live, patience, watched),
            keep_best and self._best,
            save_every_minutes and callbacks.SaveEvery(save_every_minutes),
            callbacks.SealCheckpoints(live, run.discard),
            after_save and callbacks.AfterEachCheckpoint(live, after_save),
        ]
        self._parts = [part for part in wanted if part]

    on_train_begin = _passed_on("on_train_begin", "lr_scheduler", "train_dataloader")
    on_epoch_begin = _passed_on("on_epoch_begin", "train_dataloader")
    on_step_begin = _passed_on("on_step_begin")
    on_step_end = _passed_on("on_step_end")
    on_log = _passed_on("on_log", "logs")
    on_evaluate = _passed_on("on_evaluate")
    on_save = _passed_on("on_save")
    on_train_end = _passed_on("on_train_end")

    @property
    def progress(self) -> Progress:
        return self._run.progress

    def train(self) -> FinalProgress:
        trainer, live, model = self.trainer, self._run, self.trainer.model
        newest = self.run.newest_whole() if trainer.is_world_process_zero() else None
        live.resume_point, progress = gather_object([newest])[0]
        live.progress = progress or live.progress
        resumed_from = live.progress["steps"] or None
        # Both are put back afterwards, so that the same trainer can be handed over again.
        with (
            patch.object(trainer.args, "output_dir", str(live.folder)),
            patch.object(trainer, "_save_checkpoint", trainer._save_checkpoint),
        ):
            if trainer.args.world_size > 1:
                from ..helpers.training.processes import resume_together

                resume_together(trainer, live, self._read_weights)
            else:
                prepare_to_resume(trainer, live, self._read_weights)
            if not live.progress["finished"]:
                self._train_on()
        self._best.restore(model)
        save_adapter(trainer, live, partial(self.save_weights or (lambda *_: None), model))
        peak = max(gather_object([torch.cuda.max_memory_allocated() if torch.cuda.is_available() else 0]))
        return {**live.progress, "resumed_from_step": resumed_from, "peak_bytes": peak}

    def _train_on(self) -> None:
        trainer, checkpoint = self.trainer, self._run.resume_point
        trainer.add_callback(self)
        counter = trainer.model.register_forward_pre_hook(self._recorder.count_tokens, with_kwargs=True)
        try:
            trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
        finally:
            counter.remove()
            trainer.remove_callback(self)
            trainer.optimizer = trainer.lr_scheduler = None  # Also after an error, to free their memory.
            trainer.callback_handler.optimizer = trainer.callback_handler.lr_scheduler = None
            trainer.accelerator.free_memory()

    def _read_weights(self, file: Path) -> Mapping[str, torch.Tensor]:
        if self.load_weights is None or file.parent != self.run.adapter:
            return load_file(file)
        self.load_weights(self.trainer.model, file.parent)
        return get_peft_model_state_dict(self.trainer.model, save_embedding_layers=False)
