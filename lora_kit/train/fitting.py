"""Trying the worst batch before training, and stepping down until it fits the GPU."""

import gc
import re
from collections.abc import Callable, Mapping
from unittest.mock import patch

import torch
from accelerate.utils import gather_object
from transformers import Trainer

from ..runtime.hardware import OUT_OF_MEMORY

Trial = Callable[[Trainer, int], torch.Tensor]  # The loss of the worst batch of a size.


def fit_in_memory(trainer: Trainer, trial: Trial, least_batch: int = 1) -> None:
    """Try the worst batch now, and step down until it fits. The rows per step stay the same."""
    args, base = trainer.args, trainer.model.get_base_model()
    room = getattr(base, "tokens_kept", 0)  # Set by selective_recompute.
    sharing = args.world_size if args.accelerator_config.split_batches else 1
    while not all(gather_object([_fits(trainer, trial, args.per_device_train_batch_size // sharing)])):
        batch = args.per_device_train_batch_size
        if args.activation_checkpointing and getattr(base, "tokens_kept", 0):
            base.tokens_kept = base.tokens_kept // 256 * 128
            print(f"Out of memory: batches over {base.tokens_kept} tokens now recompute.")
        elif step_down(trainer, least_batch):
            base.tokens_kept = room
        else:
            advice = "In the settings, lower the max length or the rank r, or choose a smaller model."
            raise RuntimeError(f"The longest row does not fit on this GPU, even at batch {batch}. {advice}")


def step_down(trainer: Trainer, least_batch: int) -> bool:
    """A smaller batch with more accumulation, or else activation checkpointing. False if neither is left."""
    args, batch = trainer.args, trainer.args.per_device_train_batch_size
    sharing = args.world_size if args.accelerator_config.split_batches else 1
    step = batch * args.gradient_accumulation_steps
    sizes = range(least_batch * sharing, batch // 2 + 1, sharing)
    if size := max((size for size in sizes if step % size == 0), default=0):
        args.per_device_train_batch_size = args.per_device_eval_batch_size = size
        args.gradient_accumulation_steps, trainer._train_batch_size = step // size, size
        # With rewards, as many answers are generated at once as before, and those to a prompt share a batch.
        if group := getattr(trainer, "num_generations_eval", 0):
            args.steps_per_generation = args.steps_per_generation * batch // size
            args.per_device_eval_batch_size = max(size // group, 1) * group
        print(f"Out of memory at batch {batch}: now batch {size} with {step // size} accumulation steps.")
        return True
    if args.activation_checkpointing:
        return False
    args.activation_checkpointing = True
    print(f"Out of memory at batch {batch}: activation checkpointing is now on.")
    return True


def _fits(trainer: Trainer, trial: Trial, size: int) -> bool:
    args, model, state = trainer.args, trainer.model.train(), []
    if args.activation_checkpointing:
        for_torch = dict(args.activation_checkpointing_kwargs or {})
        own = {name: for_torch.pop(name) for name in ("every_n_layers", "offload") if name in for_torch}
        model.activation_checkpointing_enable(activation_checkpointing_kwargs=for_torch or None, **own)
    state_bytes = 2 if "8bit" in args.optim else 0 if args.optim in ("sgd", "adafactor") else 8
    half = torch.bfloat16 if args.bf16 else torch.float16
    gc.collect()  # An earlier trial has left its tensors.
    torch.cuda.empty_cache()
    try:
        for weight in filter(lambda weight: weight.requires_grad, model.parameters()):
            weight.grad = torch.zeros_like(weight)  # This and the optimizer's state will need room too.
            state.append(weight.new_empty(state_bytes * weight.numel(), dtype=torch.uint8))
        autocast = torch.autocast(args.device.type, half, args.bf16 or args.fp16)
        autocast(trial)(trainer, size).backward()
        if args.activation_checkpointing and (kept := getattr(model, "tokens_kept", 0)):
            ids = torch.ones(1, kept * 11 // 10, device=args.device).long()  # Masks and packs take more.
            with patch.object(model.get_base_model(), "tokens_kept", ids.numel()):
                autocast(model)(input_ids=ids, labels=ids, fused_lm_head=True).loss.backward()
    except RuntimeError as error:
        if re.search(OUT_OF_MEMORY, repr(error)):
            return False
        raise
    finally:
        model.zero_grad()
    return True


def longest_rows(trainer: Trainer, size: int) -> torch.Tensor:
    """A trial for fit_in_memory: the loss of a batch of `size` copies of the longest row."""
    row = max(trainer.train_dataset, key=lambda row: len(row["input_ids"]))
    batch = trainer._prepare_inputs(trainer.data_collator([{**row, "labels": row["input_ids"]}] * size))
    return trainer.model(**batch, fused_lm_head=True, use_cache=False).loss


def filled_batch(trainer: Trainer, rows: int, length: int) -> Mapping[str, torch.Tensor]:
    ids = torch.ones(rows, length, dtype=torch.long, device=trainer.args.device).cumsum(0)  # No two alike.
    mask = torch.ones_like(ids)
    mask[0, -1] = 0  # A batch with padding takes more.
    return {"input_ids": ids, "attention_mask": mask}


def filled_batch_loss(trainer: Trainer, rows: int, length: int) -> torch.Tensor:
    batch = filled_batch(trainer, rows, length)
    return trainer.model(**batch, labels=batch["input_ids"], fused_lm_head=True, use_cache=False).loss


def shared_batch_loss(trainer: Trainer, size: int, length: int, sharing: Mapping[str, int]) -> torch.Tensor:
    """Of a batch whose rows have as much of their prefix in common as measure_sharing found."""
    first, each, sides = min(length, sharing["first"]), min(length, sharing["each"]), sharing["sides"]
    ids, mask = filled_batch(trainer, sides * size, length).values()
    ids[:, : sides * (length - first)] %= size
    ids[:, : sides * (first - each)] = 0
    return trainer.model(ids, mask, labels=ids, fused_lm_head=True, use_cache=False).loss
