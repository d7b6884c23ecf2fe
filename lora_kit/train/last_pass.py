"""Learning the rows that were held back, once they have served for choosing and measuring."""

import math
import random
import re
from dataclasses import dataclass
from itertools import chain, cycle, islice
from typing import Generic, cast

import torch
from datasets import Dataset, concatenate_datasets
from safetensors.torch import load_file, save_file
from transformers import Trainer, TrainerCallback
from transformers.trainer_pt_utils import get_length_grouped_indices

from ..runtime.hardware import OUT_OF_MEMORY
from ..tasks.task import Item, Task
from ..tokens.encoders import Tokens
from .brief_runs import Weights, briefly, copy_weights, restore_weights
from .files import atomic_write
from .output_folder import MEASURED
from .runs import Run
from .schedule import plan_last_pass

MAX_RATE = 0.5  # Of the run's learning rate.


@dataclass
class LastPass(TrainerCallback, Generic[Item]):
    """Has save_adapter train briefly on the `held_out` and `validation` rows, mixed with as many old ones.

    The saved adapter has then learned every row. The model in memory stays the one that has not seen the
    held-out rows, so that it can be measured on them. With `for_merging`, the saved one's answers are noted too.
    """

    held_out: list[Item]
    validation: list[Item] | None = None
    for_merging: bool = False

    def learn(self, trainer: Trainer, run: Run, task: Task[Item]) -> Weights | None:
        """Finish the model and teach it the rows. Returns the weights to measure, where those are others."""
        model = trainer.model
        trained = copy_weights(model)
        task.finish(model)
        new, old = task.last_pass_data(model, self.held_out, self.validation or [])
        passes, replayed = plan_last_pass(len(new), len(old), run.progress["epochs"])
        if not (passes and run.progress["finished"]) or trainer.args.max_steps > 0:
            return None
        finished = copy_weights(model)
        restore_weights(model, trained)
        print(f"A last pass learns the {len(new):,} rows that were held back.")
        if not train_on(trainer, run, mix(trainer, task, new, old, passes, replayed)):
            print("⚠️ That pass failed, so the adapter is saved without it.")
            restore_weights(model, finished)
            return None
        task.finish_again(model)
        run.progress["learned_held_out"] = bool(self.held_out)
        if self.held_out and trainer.args.should_save:
            with atomic_write(run.folder / MEASURED) as file:
                save_file(finished, file)
        return finished if self.held_out else None

    def go_back(self, trainer: Trainer, run: Run, task: Task[Item], measured: Weights | None) -> None:
        """From the saved weights to those that are measured."""
        if run.progress["learned_held_out"]:
            run.saved_outcome = task.measure(trainer.model) if self.for_merging else None
            restore_weights(trainer.model, measured or load_file(run.folder / MEASURED))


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
