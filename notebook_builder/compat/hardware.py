"""The released `helpers.hardware`, which told the kind of training from the model and the trainer."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import cast

import torch
from bitsandbytes.nn import Linear4bit
from peft import PeftModel
from transformers import PreTrainedModel, PreTrainedTokenizerBase, Trainer

from ..helpers.platform import hardware
from ..helpers.platform.hardware import choose_attention, find_device
from ..helpers.tokens.encoders import Encoder
from ..helpers.tokens.examples import ANSWER_IDS
from ..helpers.training import fitting
from ..helpers.training.models import (
    add_biases_outside,
    free_model,
    generate_with_autocast,
    keeping_float32,
    stop_where_trained,
)

__all__ = [
    "choose_attention",
    "choose_precision",
    "find_device",
    "fit_in_memory",
    "free_model",
    "prepare_model",
    "trainable_in_float32",
]


def choose_precision(wanted: str, overflows_in_float16: bool = False) -> torch.dtype:
    dtype = hardware.choose_precision(wanted, overflows_in_float16)
    if wanted == "bfloat16" and dtype != torch.bfloat16:
        print("This GPU has no bfloat16, so the precision is chosen for it.")
    print(f"Computing in {str(dtype).removeprefix('torch.')}.")
    return dtype


def prepare_model(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, stop_ids: list[int]
) -> PreTrainedModel:
    if model.can_generate():
        stop_where_trained(model, cast(Encoder, SimpleNamespace(tokenizer=tokenizer, stop_ids=stop_ids)))
    else:
        model.config.get_text_config().pad_token_id = tokenizer.pad_token_id
    # Not prepare_quantized_layers, which keeps the compute type of layers that were quantized on loading.
    logging.getLogger("bitsandbytes").setLevel(logging.ERROR)
    for layer in model.modules():
        if isinstance(layer, Linear4bit):
            layer.compute_dtype, layer.support_avx512bf16_for_cpu = model.dtype, False
    return model


@contextmanager
def trainable_in_float32(model: PeftModel, dtype: torch.dtype) -> Iterator[None]:
    if dtype != torch.float32:
        for weight in model.parameters():
            if weight.requires_grad:  # The code inside the block saw them cast already.
                weight.data = weight.data.float()
        add_biases_outside(model)
        if model.can_generate():
            generate_with_autocast(model, dtype)
    with keeping_float32(model):
        yield


def fit_in_memory(trainer: Trainer) -> None:
    if hasattr(trainer.args, "generation_batch_size"):
        fitting.fit_groups_in_memory(trainer, _trial_for(trainer))
    else:
        least_batch = 2 if "KL_completion_ids" in trainer.train_dataset.column_names else 1  # KTO needs two.
        fitting.fit_in_memory(trainer, _trial_for(trainer), least_batch)


def _trial_for(trainer: Trainer) -> fitting.Trial:
    model, rows = trainer.model, trainer.train_dataset
    if "input_ids" in rows.column_names:
        return fitting.longest_of_both_parts if model.config.is_encoder_decoder else fitting.longest_rows

    def length_of(row: dict[str, list[int]]) -> int:
        answer = max(len(row.get(key, ())) for key in ANSWER_IDS)
        return len(row.get("prompt_ids", ())) + getattr(trainer.args, "max_completion_length", answer)

    length = max(map(length_of, rows))
    if not model.can_generate():
        return fitting.scored_pairs(length)
    return fitting.answers_of_length(length, 2 if "chosen_ids" in rows.column_names else 1)
