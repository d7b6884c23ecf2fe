"""Whether a run beats its baselines, and the one thing to try next."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from ..train.runs import Run
from .metric import BASELINE_NAMES, STOP_RATE, Metric, Outcome

FEW_ROWS = 20


class Verdict(NamedTuple):
    grade: str  # good, fair, poor, or unknown
    cause: str = ""
    result: str = ""
    advice: str = ""
    lead: int = 0  # The paired test against the best baseline.

    @property
    def text(self) -> str:
        opening = "Too few rows to tell" if self.grade == "unknown" else f"The result is {self.grade}"
        return f"{opening}: {self.result} {self.advice}".strip()

    def advised(self, cause: str, advice: str) -> "Verdict":
        return self._replace(cause=cause, advice=advice)


def paired_test(metric: Metric, ours: Outcome, other: Outcome) -> int:
    """1 if `ours` is clearly better, -1 if it is clearly worse, and 0 if chance could explain the gap."""
    gaps = [one - two for one, two in zip(ours.values[metric.name], other.values[metric.name], strict=True)]
    if len(gaps) < 2 or abs(fmean(gaps)) <= 2 * stdev(gaps) / math.sqrt(len(gaps)):
        return 0
    return 1 if (fmean(gaps) > 0) == metric.higher_is_better else -1


def give_verdict(
    run: Run,
    metrics: Sequence[Metric],
    before: Outcome,
    after: Outcome,
    label_counts: Mapping[str, int] | None = None,
) -> Verdict:
    """It goes by the first of the metrics that has a value for each row."""
    if not (metric := next((each for each in metrics if after.values.get(each.name)), None)):
        return Verdict(
            "unknown", "few_rows", "no rows were held out, so nothing was measured.", "Add more rows."
        )
    rows, sign = len(after.values[metric.name]), 1 if metric.higher_is_better else -1
    others = {"before": before, **before.baselines}
    others = {name: side for name, side in others.items() if len(side.values.get(metric.name, ())) == rows}
    best = max(others, key=lambda name: sign * fmean(others[name].values[metric.name]))
    lead = paired_test(metric, after, others[best])
    guess = others.get("commonest") or others.get("median") or before
    beats_guessing = paired_test(metric, after, guess) > 0
    if lead > 0:
        grade, relation = "good", "better than"
    elif lead < 0:
        grade, relation = "poor", "worse than"
    elif beats_guessing:
        grade, relation = "fair", "about as good as"
    else:
        grade, relation = "poor" if rows >= FEW_ROWS else "unknown", "no clearly better than"
    ours, theirs = (format(metric.compute(side), metric.style) for side in (after, others[best]))
    result = (
        f"{metric.label.lower()} {ours} on {rows:,} held-out rows. That is {relation} "
        f"the best baseline, {BASELINE_NAMES[best][1]}, at {theirs}."
    )
    verdict = Verdict(grade, result=result, lead=lead)
    if grade == "unknown":
        return verdict.advised("few_rows", "Add rows, or give a file of rows to measure on.")
    if not beats_guessing and "tfidf" in others and paired_test(metric, others["tfidf"], guess) < 1:
        advice = "Nothing learned from these rows beats guessing: check that each label belongs to its text."
        return verdict.advised("no_pattern", advice)
    return verdict.advised(
        *(read_curves(run, before, after, grade) or name_weak_rows(after, label_counts or {}))
    )


def read_curves(run: Run, before: Outcome, after: Outcome, grade: str) -> tuple[str, str] | None:
    """What the losses say went wrong, and what to change in TRAINING."""
    if before.loss is None or after.loss is None:
        return None
    training, held_out = list(run.curve("loss").values()), {0: before.loss, **run.curve("eval_loss")}
    seen = fmean(training[-max(1, len(training) // 5) :]) if training else after.loss
    lowest = min(held_out, key=held_out.__getitem__)
    # A model that only grows surer of itself also loses a little on the held-out rows.
    rise = 1.3 if "matches" in after.values else 1.05
    rose = after.loss > rise * held_out[lowest] + 0.03 and seen < 0.7 * after.loss
    # The curve has few points, and may have missed its lowest.
    memorised = "matches" not in after.values and seen < 0.3 * after.loss and 0 < lowest < max(held_out)
    if rose or memorised:
        return "overfitted", f"It overfits after step {lowest}: lower num_train_epochs, or add rows."
    if after.loss > 1.05 * before.loss + 0.01:
        return "diverged", "The held-out loss is higher than before: lower learning_rate."
    if after.loss > 0.98 * before.loss:
        return "undertrained", "It has learned little or nothing: raise learning_rate or num_train_epochs."
    earlier = held_out[max(step for step in held_out if step <= run.progress["steps"] * 2 / 3)]
    falling = 0.02 < after.loss < 0.95 * earlier - 0.02
    if seen > 0.7 * after.loss and (falling or grade == "poor"):
        return (
            "undertrained",
            "It was still improving: raise num_train_epochs, and learning_rate if it is low.",
        )
    if (stop_rate := STOP_RATE.compute(after)) is not None and stop_rate < 0.8:
        return "runs_on", "Many answers run on past their end: train longer, and see that few rows are cut."
    return None


def name_weak_rows(after: Outcome, label_counts: Mapping[str, int]) -> tuple[str, str]:
    missed = Counter(expected for _, expected, answer in after.samples if answer != expected)
    if label_counts and missed:
        named = ", ".join(
            f"{label} ({label_counts.get(label, 0):,} now)" for label, _ in missed.most_common(3)
        )
        return "few_rows_of_labels", f"To do better, add rows of the labels that it misses most: {named}."
    if after.samples and not missed:
        return "none", "It made no mistake on these rows, so try it on harder ones."
    return "more_rows", "To do better, add more rows, above all like those that it does worst on."
