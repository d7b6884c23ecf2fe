"""Learning the rows that were held back, once they have served for choosing and measuring."""

import json
import math
import random
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, cycle, islice
from pathlib import Path
from typing import Generic, cast

import torch
from datasets import Dataset, concatenate_datasets
from peft import PeftModel
from safetensors.torch import load_file, save_file
from torch import distributed
from transformers import Trainer, TrainerCallback
from transformers.trainer_pt_utils import get_length_grouped_indices

from ..io.fingerprints import fingerprint_rows
from ..io.types import Row
from ..runtime.hardware import OUT_OF_MEMORY
from ..runtime.process import out_of_date
from ..tasks.task import Item, Task
from ..tokens.encoders import Tokens
from .adapters import fetch_adapter
from .base_settings import BASE_SETTINGS
from .brief_runs import briefly, copy_weights, restore_weights
from .files import atomic_write
from .output_folder import MEASURED
from .runs import Run
from .schedule import plan_last_pass

MAX_RATE = 0.5  # Of the run's learning rate.


@dataclass
class LastPass(TrainerCallback, Generic[Item]):
    """Has save_adapter train briefly on the `held_out` rows and any validation rows, mixed with as many old ones.

    The saved adapter has then learned every row, so measure it inside before_last_pass. With `for_merging`,
    the run also notes how the saved one answers, as `saved_outcome`.
    """

    held_out: list[Item]
    for_merging: bool = False

    def learn(self, trainer: Trainer, run: Run, task: Task[Item], validation: list[Item]) -> None:
        """Finish the model, and teach it the rows."""
        model = trainer.model
        trained = copy_weights(model)
        task.finish(model)
        new, old = task.last_pass_data(model, self.held_out, validation)
        passes, replayed = plan_last_pass(len(new), len(old), run.progress["epochs"])
        if not (passes and run.progress["finished"]) or trainer.args.max_steps > 0:
            return
        finished = copy_weights(model)
        restore_weights(model, trained)
        print(f"A last pass learns the {len(new):,} rows that were held back.")
        if task.keeps_training() and not train_on(
            trainer, run, mix(trainer, task, new, old, passes, replayed)
        ):
            print("⚠️ That pass failed, so the adapter is saved without it.")
            restore_weights(model, finished)
            return
        task.finish_again(model)
        run.progress["learned_held_out"] = bool(self.held_out)
        if self.held_out and trainer.args.should_save:
            with atomic_write(run.folder / MEASURED) as file:
                save_file(finished, file)


@contextmanager
def before_last_pass(model: PeftModel, run: Run) -> Iterator[None]:
    """Inside this, the model has the weights that have not learned the held-out rows."""
    if distributed.is_initialized():
        distributed.barrier()  # The first process writes them.
    measured = load_file(run.folder / MEASURED) if run.progress["learned_held_out"] else {}
    live = dict(model.named_parameters())
    if any(name not in live or live[name].shape != values.shape for name, values in measured.items()):
        raise RuntimeError(out_of_date("Train"))
    saved = {name: live[name].detach().to("cpu", copy=True) for name in measured}
    restore_weights(model, measured)
    try:
        yield
    finally:
        restore_weights(model, saved)


def has_learned(adapter: str | Path, rows: list[Row]) -> bool:
    """Whether an earlier adapter learned these very rows in its last pass."""
    file = fetch_adapter(adapter) / BASE_SETTINGS
    return file.exists() and json.loads(file.read_bytes()).get("held_out") == fingerprint_rows(rows)


def mix(
    trainer: Trainer, task: Task[Item], new: list[Item], old: list[Item], passes: int, replayed: int
) -> Dataset:
    """Each pass has all the new rows and other old ones, in the batches that the run's sampler would make."""
    args, chance = trainer.args, random.Random(trainer.args.seed)
    size = args.per_device_train_batch_size if task.in_order else 1  # Such a batch fits only with neighbours.

    def shuffled(items: list[Item]) -> list[Item]:
        batches = [items[at : at + size] for at in range(0, len(items) - size + 1, size)]
        return [*chain(*chance.sample(batches, len(batches))), *items[size * len(batches) :]]

    def arranged(items: list[Item]) -> Dataset:
        if getattr(args, "packing", False):
            from ..tokens.packs import pack_by_length  # It imports TRL, which only packing needs.

            length = task.budget.get("pack", args.max_length)
            return cast(Dataset, pack_by_length(cast(list[Tokens], items), args, length)).shuffle(args.seed)
        if args.train_sampling_strategy == "group_by_length":
            lengths, order = list(map(task.length_of, items)), torch.Generator().manual_seed(args.seed)
            step = trainer.get_total_train_batch_size(args)
            items = [items[at] for at in get_length_grouped_indices(lengths, step, generator=order)]
        return task.dataset(items)

    replay = cycle(shuffled(old))
    replayed -= replayed % size
    return concatenate_datasets(
        [arranged(shuffled([*islice(replay, replayed), *new])) for _ in range(passes)]
    )


def train_on(trainer: Trainer, run: Run, rows: Dataset) -> bool:
    """False if the memory runs out or the weights break."""
    step = trainer.get_total_train_batch_size(trainer.args)
    steps = math.ceil(len(rows) / step) + 1  # The first has a learning rate of zero, so it gets spare rows.
    rows = rows.select([at % len(rows) for at in range(len(rows) - steps * step, len(rows))])
    # The shorter the pass, the less time it has to settle, so the lower its rate.
    rate = trainer.args.learning_rate * min(MAX_RATE, 2 * steps / run.progress["steps"])
    schedule = {"lr_scheduler_type": "linear", "lr_scheduler_kwargs": None, "warmup_steps": 1 + steps // 10}
    order = {"max_steps": steps, "train_sampling_strategy": "sequential"}
    try:
        with briefly(trainer, rows, learning_rate=rate, **schedule, **order):
            trainer.train()
    except RuntimeError as error:
        if trainer.args.world_size > 1 or not re.search(OUT_OF_MEMORY, repr(error)):
            raise
        return False
    return all(weight.isfinite().all() for weight in trainer.model.parameters() if weight.requires_grad)
