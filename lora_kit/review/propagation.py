"""From the embeddings of texts and of the labels' names: each text's label, and the texts worth labelling."""

import torch
from torch.nn.functional import normalize, one_hot

SHARPNESS = 20  # Turns a cosine into a logit.
BALANCE = 0.5  # 1 would give each label as many rows, and 0 would let a vague name take most of them.
NEIGHBOURS, NEIGHBOUR_SHARE, ROUNDS = 6, 0.8, 5
LEAST_WEIGHT = 0.3  # A text that seems certain is worth this much, and the least certain 1 more.
UNKNOWN = -1


def centred(texts: torch.Tensor, names: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Without what all texts share, such as their subject."""
    mean = normalize(texts).mean(0) * (len(texts) > len(names))
    return normalize(normalize(texts) - mean), normalize(normalize(names) - mean)


def spread_labels(texts: torch.Tensor, names: torch.Tensor, known: torch.Tensor) -> torch.Tensor:
    """Each text's probability of each label. `known` has a label's number for each text, or UNKNOWN.

    A label lies between its name and its known texts. Each text then leans towards its neighbours' labels.
    """
    is_known = (known != UNKNOWN)[:, None]
    given = one_hot(known.clamp(min=0), len(names)).float() * is_known
    logits = SHARPNESS * texts @ normalize(names + given.T @ texts).T
    offsets = torch.zeros(len(names))
    for _ in range(20):  # Unbalanced Sinkhorn iterations.
        shares = (logits + offsets).softmax(1).mean(0) * len(names)
        offsets = BALANCE * (offsets - shares.log())
    own = probabilities = given.where(is_known, (logits + offsets).softmax(1))
    likeness, nearest = (texts @ texts.T).topk(min(NEIGHBOURS, len(texts)))
    weights = (5 * likeness).softmax(1)[..., None]
    for _ in range(ROUNDS):
        around = (weights * probabilities[nearest]).sum(1)
        probabilities = given.where(is_known, own.lerp(around, NEIGHBOUR_SHARE))
    return probabilities


def choose_varied(
    texts: torch.Tensor, probabilities: torch.Tensor, known: torch.Tensor, free: torch.Tensor, count: int
) -> list[int]:
    """Of the `free` texts, each next one stands for the most uncertain texts that none stands for yet."""
    first, second = probabilities.topk(2).values.T
    weights = (1 - (first - second) + LEAST_WEIGHT) * (known == UNKNOWN)
    likeness, free = (texts @ texts.T).clamp(min=0), free.clone()
    covered = (likeness * (known != UNKNOWN)).amax(1)
    chosen: list[int] = []
    for _ in range(min(count, int(free.sum()))):
        gains = (likeness - covered).clamp_(min=0) @ weights
        chosen.append(int(gains.where(free, -1).argmax()))
        covered, free[chosen[-1]] = torch.maximum(covered, likeness[chosen[-1]]), False
    return chosen
