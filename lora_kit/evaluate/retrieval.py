"""Grading searches by where they rank the right passages."""

import math
from collections.abc import Iterable, Mapping

from ..search.passages import Hit, Judged
from .metric import Answer, Outcome, averaged

RANKS = 10
NDCG = averaged("ndcg_at_10", "nDCG@10", style=".3f")
RECALL_AT_1 = averaged("recall_at_1", "Recall at 1")
RECALL_AT_5 = averaged("recall_at_5", "Recall at 5")


def grade_ranking(found: list[str], right: list[str]) -> dict[str, float]:
    """Recall is of as many right passages as those places can hold."""
    ranks = [rank for rank, text in enumerate(dict.fromkeys(found[:RANKS])) if text in right]
    ideal = sum(1 / math.log2(rank + 2) for rank in range(min(len(right), RANKS)))
    return {
        NDCG.name: sum(1 / math.log2(rank + 2) for rank in ranks) / ideal,
        RECALL_AT_1.name: float(0 in ranks),
        RECALL_AT_5.name: sum(rank < 5 for rank in ranks) / min(len(right), 5),
    }


def grade_searches(queries: Mapping[str, Judged], results: Iterable[list[Hit]]) -> Outcome:
    samples, values = [], dict[str, list[float]]()
    for (query, judged), hits in zip(queries.items(), results, strict=True):
        first = hits[0].text
        samples.append((query, first if first in judged.right else judged.right[0], first))
        for name, grade in grade_ranking([hit.text for hit in hits], judged.right).items():
            values.setdefault(name, []).append(grade)
    return Outcome(None, samples, values, [Answer(first) for _, _, first in samples])
