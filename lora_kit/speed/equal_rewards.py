"""Sparing GRPO the pass over answers that teach nothing."""

import torch
from transformers import Trainer


def skip_equal_rewards(trainer: Trainer) -> None:
    """Where a prompt's answers all get one reward, their advantage is zero, and so is their gradient.

    That holds for TRL's default loss, which divides by the tokens of the whole step, with no other term.
    """
    if getattr(trainer, "loss_type", None) != "dapo" or trainer.args.world_size > 1:
        return
    if trainer.beta or trainer._entropy_bonus_enabled or trainer.aux_loss_enabled:
        return
    if trainer.top_entropy_quantile < 1:  # It ranks the tokens of all rows.
        return
    plain = trainer._compute_loss

    def compute_loss(model: torch.nn.Module, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        if not model.training or not all(map(torch.is_tensor, inputs.values())):  # Pictures come as a list.
            return plain(model, inputs)
        teaching = inputs["advantages"] != 0
        teaching[0] |= ~teaching.any()  # The optimizer still steps, so it needs its gradient of zero.
        return plain(model, {name: each[teaching] if each.ndim else each for name, each in inputs.items()})

    trainer._compute_loss = compute_loss
