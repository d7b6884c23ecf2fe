"""Choosing each row's next token: the likeliest, a sampled one, or one that continues a label."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import torch


class Draft(NamedTuple):
    """An answer as far as it is written."""

    row: int  # The place of its prompt.
    tokens: tuple[int, ...] = ()
    log_prob: float = 0  # Only searches that give a confidence add it up.
    parent: int = 0  # The place in the batch of the draft that it continues.

    def followed_by(self, token: int, parent: int, log_prob: float = 0) -> "Draft":
        return Draft(self.row, (*self.tokens, token), self.log_prob + log_prob, parent)


class Search:
    """Greedy decoding, or sampling. `finished` gets each row's answer, with its stop token unless it was cut off."""

    beams = 1  # The most drafts that a row has at once.

    def __init__(self, stops: Sequence[int], cap: int, samples: bool = False) -> None:
        self.stops, self.cap, self.samples = list(stops), cap, samples
        self.finished: dict[int, Draft] = {}

    def start(self, rows: list[int]) -> list[Draft]:
        """A batch that ran out of memory starts again."""
        for row in rows:
            self.finished.pop(row, None)
        return list(map(Draft, rows))

    def step(self, drafts: list[Draft], scores: torch.Tensor) -> list[Draft]:
        """The drafts that go on, each one token longer."""
        tokens = scores.softmax(1).multinomial(1)[:, 0] if self.samples else scores.argmax(1)
        longer = [drafts[at].followed_by(token, at) for at, token in enumerate(tokens.tolist())]
        self.finished |= {draft.row: draft for draft in longer if self.has_ended(draft)}
        return [draft for draft in longer if not self.has_ended(draft)]

    def has_ended(self, draft: Draft) -> bool:
        return draft.tokens[-1] in self.stops or len(draft.tokens) >= self.cap


class LabelSearch(Search):
    """Takes the likeliest token that continues some label, and ends as soon as only one label is left."""

    def __init__(self, labels: Sequence[tuple[int, ...]]) -> None:
        super().__init__((), max(map(len, labels)))
        self.labels_after = defaultdict[tuple[int, ...], list[tuple[int, ...]]](list)
        for label in labels:
            for length in range(len(label) + 1):
                self.labels_after[label[:length]].append(label)

    def step(self, drafts: list[Draft], scores: torch.Tensor) -> list[Draft]:
        going_on, scores = [], scores.cpu()
        for at, draft in enumerate(drafts):
            allowed = sorted({label[len(draft.tokens)] for label in self.labels_after[draft.tokens]})
            chance, best = scores[at, allowed].softmax(0).max(0)
            longer = draft.followed_by(allowed[best], at, math.log(chance))
            label, *others = self.labels_after[longer.tokens]
            if others:
                going_on.append(longer)
            else:
                self.finished[draft.row] = longer._replace(tokens=label)
        return going_on
