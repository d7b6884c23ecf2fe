"""Choosing the wrong passages that a query learns most from."""

from collections.abc import Sequence

import torch

from .index import QUERIES_AT_ONCE, Index

# Added to a similarity, which lies between -1 and 1. They put the passages into ranks.
NAMED_WRONG, MAY_ANSWER, ANSWERS = 3, -3, -6


def mine_negatives(
    index: Index,
    vectors: torch.Tensor,
    right: Sequence[list[int]],
    wrong: Sequence[list[int]],
    count: int,
) -> list[list[int]]:
    """For each query's vector, the places of `count` passages: its `wrong` ones, then the nearest others.

    One that the model likes better than the query's `right` ones may answer it too, so it is passed over.
    """
    chosen: list[list[int]] = []
    for batch in vectors.split(QUERIES_AT_ONCE):
        for similarities in index.similarities(batch):
            own, named = right[len(chosen)], wrong[len(chosen)]
            ranks = torch.where(similarities >= max(similarities[own], default=1), MAY_ANSWER, 0)
            ranks[named], ranks[own] = NAMED_WRONG, ANSWERS
            chosen.append((similarities + ranks).topk(count).indices.tolist())
    return chosen
