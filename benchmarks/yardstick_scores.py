"""Scores that some of the yardstick's jobs have beside the notebook's own."""

import json
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

Samples = Sequence[Sequence[str]]


def out_of_scope(samples: Samples) -> dict[str, float]:
    return {
        name: fmean(answer == expected for _, expected, answer in samples if (expected == "oos") == is_oos)
        for name, is_oos in (("in_scope", False), ("oos_found", True))
    }


def blanks(samples: Samples) -> dict[str, float]:
    return {"blank": sum(not answer for _, _, answer in samples)}


def slots_of(answer: str) -> list[tuple[str, str]] | None:
    """A repeated key counts each time. None for what is no JSON object."""
    try:
        pairs = json.loads(answer, object_pairs_hook=tuple)
    except ValueError:
        return None
    return [(key, str(value)) for key, value in pairs] if isinstance(pairs, tuple) else None


def slots(samples: Samples) -> dict[str, float]:
    counts = Counter[str]()
    for text, expected, answer in samples:
        wanted, given = Counter(slots_of(expected)), slots_of(answer) or []
        counts.update(
            invalid=slots_of(answer) is None or len(dict(given)) < len(given),
            not_in_text=sum(value not in text for _, value in given),
            right=(wanted & Counter(given)).total(),
            slots=wanted.total() + len(given),
        )
    faults = {name: int(counts[name]) for name in ("invalid", "not_in_text")}
    return {"slot_f1": 2 * counts["right"] / counts["slots"], **faults}
