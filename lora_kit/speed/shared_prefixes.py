"""Computing the tokens that rows open with only once, by laying a batch out as a tree."""

from collections.abc import Callable
from typing import cast

import torch
from transformers import PreTrainedModel
from transformers.modeling_outputs import BaseModelOutputWithPast

from ..tokens.sharing import pass_cost
from .checking import Changes

OTHER_INPUTS = ("inputs_embeds", "pixel_values")
OTHER_OUTPUTS = ("output_hidden_states", "output_attentions")


def shared_prefixes(base: PreTrainedModel) -> Changes:
    """A speed-up: compute the prefix that a batch's rows share once.

    Tokens that follow the same tokens are one node of a tree, and each node attends to its ancestors.
    """
    yield base.base_model, _through_tree


def grow_tree(ids: list[int], positions: list[int]) -> tuple[list[int], list[int], list[int]]:
    """The node of each token, and each node's token and position. Position 0 starts a row, and -1 is padding."""
    nodes: dict[tuple[int, int, int], int] = {}
    places, parent = [], -1
    for token, position in zip(ids, positions, strict=True):
        if position >= 0:
            parent = nodes.setdefault((parent if position else -1, token, position), len(nodes))
        places.append(max(parent, 0))
    return places, [token for _, token, _ in nodes], [position for _, _, position in nodes]


def _through_tree(
    stack: PreTrainedModel,
    plain: Callable[..., BaseModelOutputWithPast],
    input_ids: torch.Tensor | None = None,
    **named: object,
) -> BaseModelOutputWithPast:
    if input_ids is None or not _suits_tree(stack, named):
        return plain(input_ids=input_ids, **named)
    mask, given = (cast(torch.Tensor | None, named.get(name)) for name in ("attention_mask", "position_ids"))
    real = torch.ones_like(input_ids) if mask is None else mask
    positions = (real.cumsum(1) - 1 if given is None else given).where(real.bool(), -1)
    places, tokens, depths = grow_tree(input_ids.flatten().tolist(), positions.flatten().tolist())
    window = getattr(stack.config.get_text_config(), "sliding_window", None) or len(places)
    if max(depths) >= window or pass_cost(len(tokens)) >= len(input_ids) * pass_cost(input_ids.shape[1]):
        return plain(input_ids=input_ids, **named)

    nodes, tree_ids, tree_positions = map(input_ids.new_tensor, (places, [tokens], [depths]))
    tree = {
        "input_ids": tree_ids,
        "position_ids": tree_positions,
        "attention_mask": _ancestor_mask(nodes, positions.flatten(), stack.dtype),
    }
    output = plain(**named | tree)
    output.last_hidden_state = output.last_hidden_state[0][nodes.view_as(input_ids)]
    return output


def _suits_tree(stack: PreTrainedModel, named: dict[str, object]) -> bool:
    """Whether the call keeps no cache, and each token's result depends only on the tokens before it."""
    mask = named.get("attention_mask")
    if named.get("cache") is not None or named.get("use_cache"):
        return False
    if any(named.get(name) is not None for name in OTHER_INPUTS) or any(map(named.get, OTHER_OUTPUTS)):
        return False
    if named.get("output_router_logits") and any(
        name.endswith("experts") for name, _ in stack.named_modules()
    ):
        return False
    return not _is_noisy(stack) and (mask is None or (isinstance(mask, torch.Tensor) and mask.ndim == 2))


def _is_noisy(stack: PreTrainedModel) -> bool:
    """With dropout or NEFTune, each row must get random numbers of its own."""
    amounts = ("p", "attention_dropout", "neftune_noise_alpha")
    return any(vars(part).get(name) for part in stack.modules() if part.training for name in amounts)


def _ancestor_mask(nodes: torch.Tensor, positions: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """A node sees those that are in a row with it and were made before it."""
    real, count = positions >= 0, int(nodes.max()) + 1
    rows = (positions == 0).cumsum(0) - 1
    in_row = torch.zeros(int(rows.max()) + 1, count, device=nodes.device)
    in_row[rows[real], nodes[real]] = 1
    sees = (in_row.T @ in_row > 0).tril()
    mask = sees.new_zeros(count, count + -count % 16, dtype=dtype)[
        :, :count
    ]  # Else every layer aligns a copy.
    return mask.masked_fill_(~sees, torch.finfo(dtype).min)[None, None]
