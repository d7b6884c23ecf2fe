"""How many tokens a batch has left when what its sequences open with is computed once."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile

from ..speed.limits import share_kept
from .batching import PASS_TOKENS, Batching

SQUARE_TOKENS = 4096  # In a sequence about this long, attention costs as much as all else.
RECOMPUTING = 0.4  # What recomputing every layer adds to a pass.


def common_length(sequences: Iterable[list[int]]) -> int:
    sequences = list(sequences)
    ends = zip(min(sequences), max(sequences), strict=False)  # All the others sort between these two.
    return len(list(takewhile(lambda tokens: tokens[0] == tokens[1], ends)))


def measure_sharing(items: Sequence[list[list[int]]], in_order: bool = False) -> dict[str, int]:
    """For a budget. An item is a sequence, or the two of a pair. `in_order`: a batch holds neighbours.

    "first" is the most tokens of one item, "each" the most that a further one adds, and "usual" what it adds on
    average. All count for each of an item's sequences.
    """
    sizes = [sum(map(len, item)) - (len(item) - 1) * common_length(item) for item in items]
    shared = [common_length(sequence for item in items for sequence in item)] * len(items)
    if in_order:
        shared[1:] = (common_length([*items[at - 1], *items[at]]) for at in range(1, len(items)))
    added = [size - common for size, common in zip(sizes, shared, strict=True)]
    totals = {"first": max(sizes), "each": max(added), "usual": sum(added) / len(added)}
    return {name: max(1, math.ceil(total / len(items[0]))) for name, total in totals.items()}


def pass_cost(tokens: float) -> float:
    """Of one sequence, in the time of a token that attends to nothing."""
    return tokens * (1 + tokens / SQUARE_TOKENS)


def tree_size(budget: Mapping[str, int], batch: int, longest: int) -> int:
    """Of the worst batch, for each of an item's sequences. 0 where computing it row by row is cheaper."""
    size, sides = min(longest, budget["first"]) + (batch - 1) * min(longest, budget["each"]), budget["sides"]
    return size if pass_cost(sides * size) < sides * batch * pass_cost(longest) else 0


class SharedBatching(Batching):
    """For batches that are laid out as a tree. The budget holds what measure_sharing gives, and an item's "sides"."""

    def worst(self, batch: int, longest: int) -> int:
        return tree_size(self.budget, batch, longest) or batch * longest

    def choose_step(self, lengths: list[int], rows: int, step_rows: int, mean: float, fits: int) -> None:
        budget, given = self.budget, self.values.get
        if given("packing"):
            super().choose_step(lengths, rows, step_rows, mean, fits)
            return
        sequences = max(1, round(step_rows / budget["processes"]))
        may_recompute = "selective" in budget or given("activation_checkpointing")
        room = budget["checkpointed" if may_recompute else "plain"]

        def cost_of_step(passes: int) -> float:
            tokens = mean + (sequences / passes - 1) * min(mean, budget["usual"])
            recomputed = (
                1 - share_kept(tokens, budget["plain"], budget["checkpointed"])
                if "selective" in budget
                else 0
            )
            return passes * (PASS_TOKENS + pass_cost(tokens) * (1 + RECOMPUTING * recomputed))

        fitting = [
            count
            for count in range(1, sequences)
            if self.worst(round(sequences / count), lengths[-1]) <= room
        ]
        passes = given("gradient_accumulation_steps", min([*fitting, sequences], key=cost_of_step))
        batch = max(budget["least_batch"], round(sequences / passes))
        while batch > budget["least_batch"] and self.worst(batch, lengths[-1]) > room:
            batch -= 1
        batch = self.settle(
            "per_device_train_batch_size", batch, "its rows share the tokens that they open with"
        )
        passes = max(1, round(sequences / batch))
        self.settle(
            "gradient_accumulation_steps", passes, f"about {batch * passes * budget['processes']} rows a step"
        )
        if self.worst(batch, lengths[-1]) > budget["plain"]:
            self.settle("activation_checkpointing", True, "the longest batch would not fit without it")
        else:
            self.settle("activation_checkpointing", False, "there is room, so nothing is computed twice")
