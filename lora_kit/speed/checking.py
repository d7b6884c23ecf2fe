"""Putting speed-ups in place, if they compute what the plain model does."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

import torch
from accelerate.utils import send_to_device
from peft import PeftModel
from torch.nn.utils import parameters_to_vector
from transformers import PreTrainedModel
from trl.trainer.sft_trainer import DataCollatorForLanguageModeling

from .patching import patch_while_alive, undo_patches

# Each module with its new forward, which takes the module and its plain forward before the usual arguments.
Changes = Iterator[tuple[torch.nn.Module, Callable[..., object]]]
Speedup = Callable[[PreTrainedModel], Changes]


# How far results may be from the plain ones, as a share of those. The fewer digits a type has, the further
# adding in another order moves the gradients. 8-bit layers round about as bfloat16 does.
MAX_LOSS_GAP = 0.02
MAX_GRADIENT_GAP = {torch.float32: 0.02, torch.float16: 0.05, torch.bfloat16: 0.15}


def speed_up(model: PeftModel, ids: list[int], *speedups: Speedup, packed: bool = False) -> None:
    """Patch the model with the speed-ups, after checking them against the plain model.

    Keeps the speed-ups only if two short rows made of `ids` give nearly the plain loss and gradients.
    """
    rows = [{"input_ids": ids[:47]}, {"input_ids": ids[:24] + ids[:-17:-1]}]  # The rows share a prefix.
    batch = send_to_device(DataCollatorForLanguageModeling(0, padding_free=packed)(rows), model.device)
    dtype = torch.bfloat16 if getattr(model, "is_loaded_in_8bit", False) else model.config.dtype
    base, limit = model.get_base_model(), MAX_GRADIENT_GAP[dtype]
    undo_patches()
    with ExitStack() as undo:
        undo.callback(undo_patches)
        try:
            plain = _loss_and_gradients(model.eval(), batch)
            for module, forward in (change for each in speedups for change in each(base)):
                undo.enter_context(patch.object(module, "forward", partial(forward, module, module.forward)))
            pairs = zip(plain, _loss_and_gradients(model, batch), strict=True)
            loss_gap, gradient_gap = (float((new - old).norm() / old.norm()) for old, new in pairs)
            gaps = f"the loss differs by {loss_gap:.1%} and the gradients by {gradient_gap:.1%}"
            if not (loss_gap <= MAX_LOSS_GAP and gradient_gap <= limit):
                raise ValueError(gaps)
            undo.pop_all()
            # TRL's loss then skips the untrained tokens on a CPU too, as it does on a GPU.
            patch_while_alive(base, patch("trl.trainer.utils._use_triton", lambda _: True))
            print(
                f"The speed-ups are on. Against the plain way, {gaps} ({limit:.0%} is allowed for rounding)."
            )
        except Exception as error:
            print(f"The speed-ups failed their check, so training goes the plain way: {error!r}")


def _loss_and_gradients(
    model: PeftModel, batch: Mapping[str, torch.Tensor]
) -> tuple[torch.Tensor, torch.Tensor]:
    weights = [each for name, each in model.named_parameters() if "lora_" in name and each.requires_grad]
    zeros = [weight.data for weight in weights if not weight.any()]  # They would hide the others' gradients.
    try:
        for weight in zeros:
            weight += torch.arange(weight.numel(), device=weight.device).view_as(weight).cos() / 500
        with torch.autocast(model.device.type, dtype := model.config.dtype, enabled=dtype != torch.float32):
            loss = 128 * model(**batch, use_cache=False).loss  # Else float16 would lose small gradients.
        return loss.detach(), parameters_to_vector(torch.autograd.grad(loss, weights, materialize_grads=True))
    finally:
        for weight in zeros:
            weight.zero_()
