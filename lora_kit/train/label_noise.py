"""Finding the training rows whose label is likely wrong."""

import torch

MIN_NOISE = 0.03  # Less is what hard rows alone look like.
MIN_EVIDENCE = 5  # The log-likelihood ratio against no noise.
MIN_PROBABILITY = 0.8
MIN_LABEL_ROWS = 5


def find_wrong_labels(logits: torch.Tensor, wanted: torch.Tensor, other: int | None = None) -> torch.Tensor:
    """A mask of the rows, from out-of-fold logits. `other` is a label whose texts need not resemble each other.

    A label is taken to come from the model or, for some share of the rows, from chance. That share and the
    model's temperature are fitted together, so a weak model is found to be unsure, and accuses no row.
    """
    counts, logits = wanted.bincount(minlength=logits.shape[1]), logits / logits.std().clamp(min=1e-6)
    by_chance, rows = counts[wanted] / len(wanted), torch.arange(len(wanted))
    by_model = torch.stack(
        [(logits * scale).softmax(1)[rows, wanted] for scale in torch.logspace(-1, 1.5, 60)]
    )
    shares = [percent / 100 for percent in range(51)]
    fits = torch.stack([(by_model.lerp(by_chance, share) + 1e-30).log().sum(1) for share in shares])
    at, scale = divmod(int(fits.argmax()), len(by_model))
    if shares[at] < MIN_NOISE or fits.max() - fits[0].max() < MIN_EVIDENCE:
        return torch.zeros(len(wanted), dtype=torch.bool)
    wrong = shares[at] * by_chance / by_model[scale].lerp(by_chance, shares[at]) > MIN_PROBABILITY
    # A label that is rare, or that would lose most of its rows, is one that the model has not learned.
    learned = (counts >= MIN_LABEL_ROWS) & (wanted[wrong].bincount(minlength=len(counts)) <= counts / 2)
    if other is not None:
        learned[other] = False
    return wrong & learned[wanted]
