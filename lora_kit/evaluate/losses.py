"""How likely a model finds the trained tokens of some rows."""

import math
from collections.abc import Callable
from statistics import median

import torch
from peft import PeftModel
from transformers import DynamicCache, PreTrainedModel

from ..generation.cache import read_states, suits_slots
from ..runtime.process import run_again
from ..tokens.encoders import IGNORED, Tokens
from ..tokens.sequences import split_at_answer
from ..tokens.sharing import common_length
from .metric import Outcome
from .passes import in_batches, padded

LogProbs = Callable[[PreTrainedModel, list[Tokens]], list[float]]
OPENING_SHARE = 0.3  # Of a row. A shorter opening is not worth a pass of its own.
CERTAIN = math.log(0.5)  # Greedy decoding always writes an answer that is likelier than this.


def log_probs_of(model: PreTrainedModel, sequences: list[Tokens]) -> list[float]:
    """Of each sequence's trained tokens, added up."""
    from trl.trainer.utils import add_fused_lm_head  # Not sooner: importing trl starts the trackers.

    base = model.get_base_model() if isinstance(model, PeftModel) else model
    if "forward" not in vars(base):
        add_fused_lm_head(base)  # TRL's loss head, which never holds a whole batch's logits.

    lengths = [len(sequence["labels"]) for sequence in sequences]

    def score(places: list[int], opening: list[int]) -> dict[int, float]:
        states, start = read_states(base, opening) if opening else [], len(opening)
        if opening and not states:  # RWKV keeps its own state, and leaves the cache empty.
            return {}

        def compute(some: list[int]) -> list[float]:
            batch = [sequences[places[at]] for at in some]
            ids, mask = padded(model, [each["input_ids"] for each in batch])
            labels = ids.where(padded(model, [each["labels"] for each in batch])[1] == 1, IGNORED)
            copies = [tuple(each.expand(len(batch), -1, -1, -1) for each in pair) for pair in states]
            known = {"cache": DynamicCache(copies)} if opening else {}
            output = base(
                ids[:, start:], attention_mask=mask, labels=labels[:, start:], fused_lm_head=True, **known
            )
            return output.log_probs.sum(1).tolist()

        # A token of the opening is only held in the cache, which takes much less room than computing it.
        sizes = [lengths[at] - start + start // 4 for at in places]
        return dict(zip(places, in_batches(sizes, 2048, compute), strict=True))

    can_share = sequences and not model.training and suits_slots(base, max(lengths))
    sharing = score(*shared_opening(sequences)) if can_share else {}
    found = sharing | score([at for at in range(len(sequences)) if at not in sharing], [])
    return [found[at] for at in range(len(sequences))]


def shared_opening(sequences: list[Tokens]) -> tuple[list[int], list[int]]:
    """The places of the sequences that open alike, as with a hint or a list of tools, and those tokens.

    None of them is trained or predicts a trained one. Both are empty unless most sequences have a long opening.
    """
    ordered, quarter = sorted(each["input_ids"] for each in sequences), len(sequences) // 4
    opening = ordered[quarter][: max(0, common_length([ordered[quarter], ordered[-1 - quarter]]) - 1)]
    untrained = [IGNORED] * (len(opening) + 1)
    places = [
        at
        for at, each in enumerate(sequences)
        if each["input_ids"][: len(opening)] == opening and each["labels"][: len(untrained)] == untrained
    ]
    is_long = len(opening) >= OPENING_SHARE * median(map(len, ordered))
    return (places, opening) if is_long and len(places) > 1 else ([], [])


def decoder_log_probs_of(model: PreTrainedModel, sequences: list[Tokens]) -> list[float]:
    """The same for an encoder-decoder model."""

    def compute(batch: list[int]) -> list[float]:
        parts = [split_at_answer(sequences[at]) for at in batch]
        ids, mask = padded(model, [part["input_ids"] for part in parts])
        written, real = padded(model, [part["labels"] for part in parts])
        labels = written.where(real == 1, IGNORED)
        logits = model(input_ids=ids, attention_mask=mask, labels=labels).logits.float().transpose(1, 2)
        return (-torch.nn.functional.cross_entropy(logits, labels, reduction="none").sum(dim=1)).tolist()

    return in_batches([len(sequence["labels"]) for sequence in sequences], 2048, compute)


def overflowed(symptom: str) -> RuntimeError:
    advice = f'In float16, set PRECISION = "float32". Else lower the learning rate. Then {run_again()}.'
    return RuntimeError(f"{symptom}: the numbers overflowed. {advice}")


def mean_loss(log_probs: list[float], sequences: list[Tokens]) -> float | None:
    if not math.isfinite(loss := -sum(log_probs)):
        raise overflowed(f"The held-out loss is {abs(loss)}")
    trained = sum(label != IGNORED for sequence in sequences for label in sequence["labels"][1:])
    return loss / trained if trained else None


def measure_loss(
    model: PreTrainedModel, sequences: list[Tokens], log_probs: LogProbs = log_probs_of
) -> Outcome:
    """With a value for each sequence. Their mean is the loss, and their spread gives its uncertainty."""
    sums = log_probs(model, sequences)
    if (loss := mean_loss(sums, sequences)) is None:
        return Outcome(None, [], {})
    sizes = [sum(label != IGNORED for label in sequence["labels"][1:]) for sequence in sequences]
    usual = sum(sizes) / len(sizes)
    values = [loss - (total + loss * size) / usual for total, size in zip(sums, sizes, strict=True)]
    return Outcome(loss, [], {"loss": values})
