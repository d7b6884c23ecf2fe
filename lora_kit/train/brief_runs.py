"""Short trainings beside the real one, which leave no checkpoint, log or curve."""

from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

import torch
from datasets import Dataset
from transformers import DefaultFlowCallback, Trainer, set_seed

QUIET = {"save_strategy": "no", "eval_strategy": "no", "logging_strategy": "no", "eval_on_start": False}
Weights = dict[str, torch.Tensor]


def trained_weights(model: torch.nn.Module) -> Weights:
    return {name: weight.detach() for name, weight in model.named_parameters() if weight.requires_grad}


def copy_weights(model: torch.nn.Module) -> Weights:
    """Those that are trained."""
    return {name: weight.to("cpu", copy=True).contiguous() for name, weight in trained_weights(model).items()}


def has_weights(model: torch.nn.Module, weights: Weights) -> bool:
    """Whether those that it trains are these."""
    own = trained_weights(model)
    return own.keys() == weights.keys() and all(own[name].cpu().equal(weights[name]) for name in own)


def restore_weights(model: torch.nn.Module, weights: Weights) -> None:
    for name, values in weights.items():
        model.get_parameter(name).data.copy_(values)


def drop_optimizer(trainer: Trainer) -> None:
    if trainer.optimizer is None:  # Freeing collects all garbage, which takes a while.
        return
    trainer.optimizer = trainer.lr_scheduler = None
    trainer.callback_handler.optimizer = trainer.callback_handler.lr_scheduler = None
    trainer.accelerator.free_memory()


@contextmanager
def briefly(trainer: Trainer, rows: Dataset, **arguments: object) -> Iterator[None]:
    """Inside this, the trainer has these rows and arguments, a new optimizer, and none of the run's callbacks."""
    drop_optimizer(trainer)
    with (
        patch.dict(vars(trainer.args), arguments | QUIET),
        patch.multiple(trainer, train_dataset=rows, state=trainer.state),
        patch.object(trainer.callback_handler, "callbacks", [DefaultFlowCallback()]),
    ):
        set_seed(trainer.args.seed)
        try:
            yield
        finally:
            drop_optimizer(trainer)
