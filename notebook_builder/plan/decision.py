"""What each `auto` became, and the run that follows from that."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..recipe import Recipe
from .memory.estimate import MemoryEstimate
from .memory.run_shape import RunShape


class Choice(NamedTuple):
    value: Any
    reason: str
    provisional: bool = False  # The notebook chooses again, once it has seen the rows.


@dataclass(frozen=True)
class Decision:
    choices: dict[str, Choice]  # By dotted key, for each value that was `auto`.
    token_budget: dict[str, int]  # Tokens that fit in a batch; see choose_batching.
    run: RunShape
    memory: MemoryEstimate
    ruled_out: dict[str, str]  # The chosen speed-ups that it goes without, and why.


def with_values(recipe: Recipe, values: Mapping[str, object]) -> Recipe:
    """By dotted key. Unlike `override`, it validates nothing, since the values are our own."""
    for key, value in values.items():
        group, _, name = key.partition(".")
        recipe = recipe.model_copy(update={group: recipe.get(group).model_copy(update={name: value})})
    return recipe
