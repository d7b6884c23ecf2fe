"""NeMo RL's ranked completions, and Vertex AI's scored ones."""

from ..dialect import Dialect, objects_in, without_keys
from ..types import Record


def merit_of(entry: Record) -> float:
    """Rank 0 is the best, and so is the highest score."""
    rank, score = entry.get("rank"), entry.get("score")
    if isinstance(rank, int | float):
        return -rank
    if isinstance(score, int | float):
        return score
    raise ValueError("a completion has no rank or score")


def read_ranked_completions(record: Record) -> list[Record]:
    entries = objects_in(record.get("completions"))
    if not entries or not all(
        "completion" in entry and entry.keys() & {"rank", "score"} for entry in entries
    ):
        return [record]
    best, worst = max(entries, key=merit_of), min(entries, key=merit_of)
    if best is worst:
        raise ValueError("no completion ranks above another")
    return [
        without_keys(record, "completions") | {"chosen": best["completion"], "rejected": worst["completion"]}
    ]


RANKED_COMPLETIONS = Dialect(
    read_ranked_completions, "The best of each row's completions is chosen, and the worst rejected.", order=-2
)
