"""Generating tokens in batches."""

from itertools import takewhile

import torch
from transformers import PreTrainedModel

from ..generation.loop import GREEDY as GREEDY
from ..generation.loop import Inputs, run_search, text_inputs
from ..generation.searches import Search

MAX_NEW_TOKENS = 4096  # For a new answer, unless training had longer ones.


def context_of(model: PreTrainedModel, unlimited: int) -> int:
    """The tokens that the model reads at most. T5 states no limit."""
    return getattr(model.config.get_text_config(), "max_position_embeddings", None) or unlimited


def stops_of(model: PreTrainedModel) -> list[int]:
    stops = model.generation_config.eos_token_id
    return [stops] if isinstance(stops, int) else stops or []


@torch.no_grad()
def generate_answers(
    model: PreTrainedModel,
    prompts: list[list[int]],
    cap: int,
    inputs: Inputs = text_inputs,
    **sampling: object,
) -> list[list[int]]:
    """Up to `cap` tokens for each prompt, with any stop token. Greedy, unless `sampling` says otherwise."""
    search = Search(stops_of(model), cap, samples=bool(sampling.get("do_sample")))
    return [list(draft.tokens) for draft in run_search(model, prompts, search, inputs, **sampling)]


def until_stop(ids: list[int], model: PreTrainedModel) -> list[int]:
    stops = stops_of(model)
    return list(takewhile(lambda token: token not in stops, ids))
