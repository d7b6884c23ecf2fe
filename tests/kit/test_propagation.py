"""Labels from names, and the rows worth labelling, on clusters of points."""

import torch

from lora_kit.review.amounts import labels_wanted
from lora_kit.review.labelling import choose_to_label
from lora_kit.review.propagation import UNKNOWN, centred, spread_labels

SIZES = torch.tensor([60, 40, 20, 10])
TRUTH = torch.arange(4).repeat_interleave(SIZES)[
    torch.randperm(130, generator=torch.Generator().manual_seed(0))
]


def points(names):
    noise = torch.randn(130, 16, generator=torch.Generator().manual_seed(1))
    return centred(torch.eye(16)[TRUTH] + 0.15 * noise + 0.5, torch.eye(16)[names] + 0.5)


def test_names_label_clusters_of_unequal_sizes():
    texts, names = points([0, 1, 2, 3])
    assert (spread_labels(texts, names, torch.full((130,), UNKNOWN)).argmax(1) == TRUTH).float().mean() > 0.9


def test_the_chosen_rows_mend_names_that_mislead():
    texts, names = points([1, 0, 2, 9])
    known = torch.full((130,), UNKNOWN)
    first = spread_labels(texts, names, known)
    assert (first.argmax(1) == TRUTH).float().mean() < 0.4
    chosen = choose_to_label(texts, first, known, 130)
    assert len({at for at, _ in chosen}) == 60 and [drawn for _, drawn in chosen] == [False, False, True] * 20
    varied = torch.tensor([at for at, drawn in chosen if not drawn])
    assert set(TRUTH[varied[:4]].tolist()) == {0, 1, 2, 3}
    known[varied] = TRUTH[varied]
    assert (spread_labels(texts, names, known).argmax(1) == TRUTH).float().mean() > 0.9


def test_a_few_rows_are_all_listed_and_enough_labels_need_no_more():
    texts, names = points([0, 1, 2, 3])
    known = torch.tensor([UNKNOWN, UNKNOWN, 0])
    chosen = choose_to_label(texts[:3], spread_labels(texts[:3], names, known), known, 2)
    assert sorted(chosen) == [(0, False), (1, False)]
    assert labels_wanted({"a": 10, "b": 70}) == {"a": 0, "b": 0}
    assert labels_wanted({"a": 9, "b": 70}) == {"a": 41, "b": 0}
