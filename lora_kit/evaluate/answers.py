"""Generating tokens in batches."""

from collections.abc import Callable
from itertools import takewhile

import torch
from transformers import PreTrainedModel

from .passes import in_batches, padded

Inputs = Callable[[PreTrainedModel, list[list[int]]], dict[str, torch.Tensor]]  # From prompts to a batch.
MAX_NEW_TOKENS = 4096  # For a new answer, unless training had longer ones.
GREEDY = {"do_sample": False, "repetition_penalty": 1.0, "num_beams": 1, "use_cache": True}


def context_of(model: PreTrainedModel, unlimited: int) -> int:
    """The tokens that the model reads at most. T5 states no limit."""
    return getattr(model.config.get_text_config(), "max_position_embeddings", None) or unlimited


def text_inputs(model: PreTrainedModel, prompts: list[list[int]]) -> dict[str, torch.Tensor]:
    ids, mask = padded(model, prompts, "right" if model.config.is_encoder_decoder else "left")
    return {"input_ids": ids, "attention_mask": mask}


@torch.no_grad()
def generate_answers(
    model: PreTrainedModel,
    prompts: list[list[int]],
    cap: int,
    inputs: Inputs = text_inputs,
    **sampling: object,
) -> list[list[int]]:
    """Up to `cap` tokens for each prompt, greedily unless `sampling` says otherwise."""

    def compute(batch: list[int]) -> list[list[int]]:
        given = inputs(model, [prompts[at] for at in batch])
        start = 1 if model.config.is_encoder_decoder else given["input_ids"].shape[1]
        return model.generate(**given, max_new_tokens=cap, **GREEDY | sampling)[:, start:].tolist()

    return in_batches([len(prompt) + cap for prompt in prompts], 8192, compute)


def until_stop(ids: list[int], model: PreTrainedModel) -> list[int]:
    return list(takewhile(lambda token: token not in model.generation_config.eos_token_id, ids))
