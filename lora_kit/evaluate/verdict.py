"""Whether a run beats its baselines, and the one thing to try next."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from ..kinds.holding_out import MIN_VERDICT_ROWS
from ..train.runs import Run
from .metric import BASELINE_NAMES, STOP_RATE, Metric, Outcome, averaged
from .significance import paired_test
from .tables import likely_range

MIN_MISSES = 3  # Of a label, before the advice names it.
BEFORE_LAST_PASS = (
    "This measures the model from before the last pass, which then learned the held-out rows too."
)
CROSS_VALIDATED = (
    "This is a cross-validation: each row was answered by a model that had not learned it. "
    "The saved adapter has learned them all."
)
HEADLINES = {
    "good": "Better than every baseline",
    "fair": "Better than guessing, but the gap to the best baseline is unclear",
    "poor": "Worse than a baseline",
    "unclear": "Unclear whether it has improved",
    "unknown": "Too few rows to tell",
}
# The cause and the advice where one of these baselines leads, since another goal trains that kind of model.
OTHER_GOALS = {
    "text_probe": ("use_a_classifier", "Choose the Classifier goal, which is also faster."),
    "cosine": ("use_embeddings", "Choose the Search goal, which trains those embeddings."),
}


class Verdict(NamedTuple):
    grade: str  # One of HEADLINES.
    result: str
    cause: str = ""
    advice: str = ""

    @property
    def text(self) -> str:
        return f"{self.result} {self.advice}"

    def advised(self, cause: str, advice: str) -> "Verdict":
        return self._replace(cause=cause, advice=advice)


ALREADY_LEARNED = Verdict(
    "unknown",
    "The earlier adapter has learned these held-out rows, so their scores are too good.",
    "held_out_rows_were_learned",
    "Give a file of new rows to measure on.",
)


def describe_measured(run: Run) -> str:
    """Which model the scores are of, unless it is the saved one."""
    return CROSS_VALIDATED if run.folds else BEFORE_LAST_PASS if run.progress["learned_held_out"] else ""


def give_verdict(
    run: Run,
    metrics: Sequence[Metric],
    before: Outcome,
    after: Outcome,
    label_counts: Mapping[str, int] | None = None,
) -> Verdict:
    """It goes by the first of the metrics that has a value for each row."""
    others = {"before": before, **before.baselines}
    # A baseline that has clearly lost may have answered only a few of the rows.
    counts = {
        (name, len(values)) for side in others.values() for name, values in side.values.items() if values
    }
    compared = (each for each in metrics if (each.name, len(after.values.get(each.name, ()))) in counts)
    if not (metric := next(compared, None)):
        return Verdict(
            "unknown", "No rows were held out, so nothing was measured.", "few_rows", "Add more rows."
        )
    rows, sign = len(after.values[metric.name]), 1 if metric.higher_is_better else -1
    others = {name: side for name, side in others.items() if len(side.values.get(metric.name, ())) == rows}
    leads = {name: paired_test(metric, after, side) for name, side in others.items()}
    rival = min(others, key=lambda name: (leads[name], -sign * fmean(others[name].values[metric.name])))
    guess = next(name for name in ("commonest", "median", "chance", "before") if name in others)
    if leads[rival] < 0:
        grade = "poor"
    elif rows < MIN_VERDICT_ROWS:
        grade = "unknown"
    else:
        grade = "good" if leads[rival] > 0 else "fair" if leads[guess] > 0 else "unclear"
    ours, theirs = (format(metric.compute(side), metric.style) for side in (after, others[rival]))
    verdict = Verdict(
        grade,
        f"{HEADLINES[grade]}. {metric.label}: {ours} on {rows:,} held-out rows, against {theirs} for "
        f"{BASELINE_NAMES[rival][1]}.{how_often_wrong(after)}",
    )
    if grade == "unknown":
        return verdict.advised("few_rows", "Add rows, or give a file of rows to measure on.")
    trails = sign * (fmean(after.values[metric.name]) - fmean(others[rival].values[metric.name])) < 0
    if grade != "unclear" and rival in OTHER_GOALS and trails:
        return verdict.advised(*OTHER_GOALS[rival])
    if grade == "unclear" and "tfidf" in others and paired_test(metric, others["tfidf"], others[guess]) < 1:
        advice = "TF-IDF shows no clear gain either. Add rows, and check that each label belongs to its text."
        return verdict.advised("no_clear_gain", advice)
    return verdict.advised(
        *(read_curves(run, before, after, grade) or name_weak_rows(after, label_counts or {}))
    )


def how_often_wrong(after: Outcome) -> str:
    """Apart from any baseline, where an answer is plainly right or wrong."""
    name = next(
        (name for name in ("accuracy", "call_accuracy", "field_accuracy") if name in after.values), ""
    )
    if not (name and after.answers):
        return ""
    wrong = [float(grade < 1) for grade in after.values[name]]
    if not (interval := likely_range(averaged(name, ""), Outcome(None, [], {name: wrong}))):
        return ""
    expected = f"expect {100 * interval[0]:.0f} to {100 * interval[1]:.0f} in 100 on new rows like these"
    return f" It got {sum(wrong):,.0f} of them wrong, so {expected}."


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
    if after.loss > 1.02 * before.loss + 0.01:  # Too low a learning rate never raises the loss.
        return "diverged", "The held-out loss is higher than before: lower learning_rate."
    if after.loss > 0.98 * before.loss:
        return "undertrained", "It has learned little or nothing: raise learning_rate or num_train_epochs."
    if run.progress["ended_by"] == "budget":
        return "undertrained", "It was still improving at the end: raise EXTRA_MINUTES and num_train_epochs."
    earlier = held_out[max(step for step in held_out if step <= run.progress["steps"] * 2 / 3)]
    falling = 0.02 < after.loss < 0.95 * earlier - 0.02
    if not run.progress["ended_by"] and seen > 0.7 * after.loss and (falling or grade in ("poor", "unclear")):
        return (
            "undertrained",
            "It was still improving: raise num_train_epochs, and learning_rate if it is low.",
        )
    if (stop_rate := STOP_RATE.compute(after)) is not None and stop_rate < 0.8:
        return "runs_on", "Many answers run on past their end: train longer, and see that few rows are cut."
    return None


def name_weak_rows(after: Outcome, label_counts: Mapping[str, int]) -> tuple[str, str]:
    missed = Counter(expected for _, expected, answer in after.samples if answer != expected)
    if after.samples and not missed:
        return "none", "It made no mistake on these rows, so try it on harder ones."
    if weak := weak_labels(after, missed) if label_counts else []:
        named = ", ".join(f"{label} ({label_counts.get(label, 0):,} now)" for label in weak[:3])
        return (
            "few_rows_of_labels",
            f"To do better, add rows of the labels that it clearly misses most: {named}.",
        )
    return "more_rows", "To do better, read its worst mistakes, and add rows like them."


def weak_labels(after: Outcome, missed: Counter[str]) -> list[str]:
    """Those with more misses than chance would give any of the labels, the most missed first."""
    from scipy.stats import hypergeom  # scikit-learn brings it, and only runs with labels install that.

    asked = Counter(expected for _, expected, _ in after.samples)
    return [
        label
        for label, count in missed.most_common()
        if count >= MIN_MISSES
        and hypergeom.sf(count - 1, asked.total(), missed.total(), asked[label]) <= 0.05 / len(asked)
    ]
