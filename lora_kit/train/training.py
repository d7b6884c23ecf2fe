"""The calls before and after trainer.train(): joining a trainer to its run, and saving the adapter."""

from typing import TypeVar

from transformers import Trainer, TrainerCallback

from ..export.hub_storage import upload_checkpoint, worth_uploading
from ..io.fingerprints import fingerprint_rows
from ..runtime.process import is_script
from ..tasks.task import Task
from . import callbacks
from .adapters import AdapterStart
from .base_settings import BASE_SETTINGS, save_base_settings
from .best_step import KeepBest, KeepsWeights, StopEarly
from .brief_runs import drop_optimizer
from .files import atomic_write
from .identity import identify_run
from .last_pass import LastPass
from .models import add_biases_outside, widen_norms
from .processes import identify_shared_run, open_together, resume_together
from .progress_bar import allow_stopping_early
from .runs import Run, delete_from_drive
from .swapping import SwapValues
from .validation import HoldWhileImproving, TrainWhileImproving

Callback = TypeVar("Callback", bound=TrainerCallback)


def start_run(
    trainer: Trainer,
    run: Run,
    task: Task,
    *others: object,
    start: AdapterStart | None = None,
    checkpoint_repository: str | None = None,
) -> None:
    """Add the callbacks that guard every run, and find the checkpoint to resume from.

    The same model, settings, rows and `others` continue the same run. Any change starts a new one, and keeps the old.
    """
    add_callbacks(trainer, run, task, checkpoint_repository)
    add_biases_outside(trainer.model)
    widen_norms(trainer.model)
    identify = identify_shared_run if is_script() else identify_run
    open_together(run, identify(trainer, *others, *task.identity(), overflows=task.env.overflows_in_float16))
    resume_together(trainer, run, start)
    task.finished = None
    task.prepare_trainer(trainer)
    for callback in trainer.callback_handler.callbacks:
        if isinstance(callback, HoldWhileImproving | SwapValues):
            callback.attach(trainer)


def callbacks_of(trainer: Trainer, kind: type[Callback]) -> list[Callback]:
    return [each for each in trainer.callback_handler.callbacks if isinstance(each, kind)]


def add_callbacks(trainer: Trainer, run: Run, task: Task, checkpoint_repository: str | None) -> None:
    args, claim = trainer.args, task.env.claim
    allow_stopping_early(trainer)
    every = trainer.callback_handler.callbacks
    run.chose_step = any(isinstance(each, KeepBest | StopEarly) for each in every)
    # These follow the trainer's own flow. The user's callbacks then find each step recorded.
    every[1:1] = (
        callbacks.RecordProgress(run, task.curve),
        callbacks.StopOnBrokenLoss(),
        callbacks.WatchSkippedSteps(run),
    )
    every.append(callbacks.RepeatableOrder())
    if claim:
        every.append(callbacks.BeforeEachUpdate(claim.check))
    if args.world_size > 1 and not args.accelerator_config.even_batches:
        every.append(callbacks.RequireEvenBatches())
    if args.save_only_model:
        every.append(callbacks.CatchUpSchedule())
    every.append(
        callbacks.SealCheckpoints(run, delete_from_drive) if claim else callbacks.SealCheckpoints(run)
    )
    if repository := checkpoint_repository:
        folder = run.folder
        every.append(
            callbacks.AfterEachCheckpoint(
                run, lambda saved: upload_checkpoint(repository, folder, saved, worth_uploading(folder))
            )
        )


def save_adapter(trainer: Trainer, run: Run, task: Task, start: AdapterStart | None = None) -> None:
    """Write the adapter with its tokenizer, prompt format and decoding, so that it answers elsewhere as here."""
    model, last_pass = trainer.model, callbacks_of(trainer, LastPass)
    if run.resume_point != run.adapter:
        for callback in callbacks_of(trainer, KeepsWeights):
            callback.restore(model)
        if last_pass:
            validation = [
                row for each in callbacks_of(trainer, TrainWhileImproving) for row in each.validation
            ]
            last_pass[0].learn(trainer, run, task, validation)
        else:
            task.finish(model)
    drop_optimizer(trainer)  # Its memory is needed for measuring.
    is_saved = run.resume_point == run.adapter and (run.adapter / BASE_SETTINGS).exists()
    if trainer.args.should_save and not is_saved:
        write_adapter(trainer, run, task, start)
    if run.progress["learned_held_out"] and any(each.for_merging for each in last_pass):
        run.saved_outcome = task.measure(model)


def write_adapter(trainer: Trainer, run: Run, task: Task, start: AdapterStart | None) -> None:
    model = trainer.model
    if task.env.claim:
        task.env.claim.check()
    with atomic_write(run.adapter) as adapter:
        model.save_pretrained(adapter)
        trainer.processing_class.save_pretrained(adapter)
        if model.can_generate():
            model.generation_config.to_json_file(adapter / "generation_config.json")
        learned = run.progress["learned_held_out"] or run.began_with_held_out
        held_out = fingerprint_rows(task.eval_rows) if learned else ""
        save_base_settings(adapter, model, fingerprint_rows(task.train_rows), held_out)
        if start:
            start.convert(adapter)
        task.save(model, adapter)
        run.seal(adapter)
        # The first is PEFT's blank form. The others describe the adapter that this one replaces.
        described = [run.folder / name for name in ("README.md", "report.json", "predictions.csv")]
        for outdated in (adapter / "README.md", *described):
            outdated.unlink(missing_ok=True)
