"""Keeping a model from learning a few rows of extracted values by heart."""

import random
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate, chain, pairwise

import torch
from transformers import Trainer, TrainerCallback
from transformers import TrainerControl as Control
from transformers import TrainerState as State
from transformers import TrainingArguments as Args

from ..io.types import Row
from ..tasks.supervised import SupervisedTask
from ..tokens.copied_values import CopiedValues, is_copied

Example = dict[str, list[int]]  # A row of the trainer's data set: a sequence, or a pack of them.
COLUMNS = ("input_ids", "labels")


def unpack(example: Example) -> Iterator[Example]:
    if "seq_lengths" not in example:
        yield example
        return
    for start, end in pairwise([0, *accumulate(example["seq_lengths"])]):
        yield {name: example[name][start:end] for name in COLUMNS}


class SwapValues(TrainerCallback):
    """From the second epoch on, most values that a JSON answer copies from its input give way to other rows' values.

    It acts only where the answers hold nothing else. Held-out and validation rows neither change nor lend a value.
    """

    def __init__(self, task: SupervisedTask) -> None:
        self.task, self.epoch = task, torch.tensor(0)

    def attach(self, trainer: Trainer) -> None:
        if not self.task.budget.get("swaps"):
            return
        if trainer.args.dataloader_persistent_workers:
            self.epoch.share_memory_()
        examples = list(trainer.train_dataset)
        trained = {tuple(each["input_ids"]) for example in examples for each in unpack(example)}
        trained -= {tuple(self.task.as_trained(item)["input_ids"]) for item in self.task.eval_data}
        rows = filter(is_copied, self.task.train_rows)
        encoded = ((tuple(each["input_ids"]), row) for row in rows for each in self.encode(row))
        self.rows = {ids: row for ids, row in encoded if ids in trained}
        self.values, self.seed = CopiedValues(list(self.rows.values())), trainer.args.seed
        # The memory was planned for these lengths.
        self.longest = {name: max(len(example[name]) for example in examples) for name in COLUMNS}
        self.plain_collator, trainer.data_collator = trainer.data_collator, self.collate

    def encode(self, row: Row) -> list[Example]:
        with suppress(ValueError):  # The template refuses the row.
            return list(map(self.task.as_trained, self.task.encoder(row)))
        return []

    def on_epoch_begin(self, args: Args, state: State, control: Control, **_: object) -> None:
        self.epoch.fill_(int(state.epoch))

    def on_train_end(self, args: Args, state: State, control: Control, **_: object) -> None:
        self.epoch.fill_(-1)  # For the last pass, which calls no callback.

    def collate(self, examples: list[Example]) -> dict[str, torch.Tensor]:
        return self.plain_collator(list(map(self.swap, examples)) if self.epoch else examples)

    def swap(self, example: Example) -> Example:
        parts = list(unpack(example))
        for at, part in enumerate(parts):
            if row := self.rows.get(ids := tuple(part["input_ids"])):
                chance = random.Random(f"{self.seed} {int(self.epoch)} {ids}")  # A resumed run swaps alike.
                for new in self.encode(self.values.swap(row, chance)):
                    tried = [*parts[:at], new, *parts[at + 1 :]]
                    if all(sum(len(each[name]) for each in tried) <= self.longest[name] for name in COLUMNS):
                        parts[at] = new
        packed = {"seq_lengths": [len(each["labels"]) for each in parts]} if "seq_lengths" in example else {}
        return example | {name: list(chain(*(each[name] for each in parts))) for name in COLUMNS} | packed
