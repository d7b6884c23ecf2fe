"""How long and how fast to train on a kind of answer. docs/plan.md says what the figures rest on."""

import math
from collections.abc import Mapping, Sequence

from ..io.answer_kinds import AnswerKind, last_answer
from ..io.targets import OneLabel
from ..io.types import Row
from ..tokens.copied_values import suits_swapping

USUAL_STEPS = 200
# At a hidden size of 2,048, an alpha of 32 and so many steps.
USUAL_RATES = {
    "labels": 5e-4,
    "json": 8e-4,
    "copied_values": 4e-4,
    "numbers": 4e-4,
    "tool_calls": 3e-4,
    "short_text": 3e-4,
    "transcripts": 3e-4,
    "facts": 5e-4,
}
RATE_FOR_PROSE = 2e-4
STEPS_PER_LABEL = 6
TRIAL_FACTORS = (0.3, 1, 3)  # Where learning rates are tried: the multiples of the planned one.
TRIAL_STEPS = 30
MIN_VALIDATION_ROWS, MAX_VALIDATION_ROWS = 16, 64
MIN_HEAD_VALIDATION_ROWS, MAX_HEAD_VALIDATION_ROWS = 10, 1000  # A head answers quickly.
LAST_PASS_SHARE = 1 / 3  # The most that it adds to the training.
MAX_LAST_PASSES = 8
CROSS_VALIDATION_FOLDS = 3  # Of the training rows. The held-out rows are one more.


def steps_needed(kind: AnswerKind, rows: Sequence[Row]) -> dict[str, int]:
    """The steps that the rows need, and the most epochs that they bear. Prose needs few, and soon overfits."""
    if kind == "labels":
        return {"steps": max(200, STEPS_PER_LABEL * len(set(map(last_answer, rows)))), "most_epochs": 5}
    if kind == "json" and suits_swapping(rows):  # SwapValues makes the rows new in each epoch.
        return {"steps": 200, "most_epochs": max(4, min(16, 800 // len(rows))), "swaps": 1}
    if kind in ("json", "numbers", "tool_calls"):
        return {"steps": 200, "most_epochs": 4}
    return {"steps": 120, "most_epochs": 3} if kind in ("short_text", "transcripts") else {}


def choose_rate(
    kind: AnswerKind, steps: int, scale: float, needs: Mapping[str, int] | None = None
) -> tuple[float, str]:
    """The learning rate and its reason. `scale` stands for the model's width and the adapter's alpha."""
    for_length = min(1.25, max(0.67, (USUAL_STEPS / steps) ** 0.25))  # A short run needs longer strides.
    name = "copied_values" if needs and "swaps" in needs else kind
    rate = float(f"{USUAL_RATES.get(name, RATE_FOR_PROSE) * scale * for_length:.1e}")
    return rate, f"for {name.replace('_', ' ')} in {steps:,} steps, at this model's width and this alpha"


def steps_for_head(rows: int, encoder: bool, problem_type: str | None = None) -> dict[str, int]:
    """An encoder is small and cheap, and bears more passes than a decoder."""
    if encoder and problem_type == OneLabel.problem_type:
        # Its head often starts strong. Where it does not, validation adds steps.
        return {"steps": max(120, min(rows * 3 // 16, 6000)), "most_epochs": 10}
    if not encoder:
        return {"steps": max(200, min(rows // 8, 2000)), "most_epochs": 5}
    return {"steps": max(400, min(rows * 5 // 16, 10_000)), "most_epochs": 10}


def steps_for_facts(pairs: int) -> dict[str, int]:
    """Learning by heart takes many passes, however many pairs there are."""
    return {"steps": max(200, pairs * 5 // 16), "most_epochs": 8}


def count_validation(rows: int) -> int:
    return min(rows // 10, MAX_VALIDATION_ROWS) if rows // 10 >= MIN_VALIDATION_ROWS else 0


def suits_cross_validation(rows: int, parameters: int) -> bool:
    """Where at most 20 rows are held out, and a training takes seconds on a GPU."""
    return rows < 200 and parameters < 150 * 10**6


def plan_last_pass(new: int, old: int, epochs: float) -> tuple[int, int]:
    """The passes over the new rows, and the old rows that join each. No pass where one would cost too much."""
    room = int(LAST_PASS_SHARE * old * epochs)
    if not 0 < new <= room:
        return 0, 0
    passes = max(1, min(math.ceil(epochs), MAX_LAST_PASSES, room // (2 * new)))
    return passes, min(new, room // passes - new)
