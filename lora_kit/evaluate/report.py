"""Writing down how a run went, and setting before beside after."""

import importlib.metadata
import math
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean, stdev

import pandas
import torch

from ..train.files import write_json
from ..train.runs import Run
from .metric import BASELINE_NAMES, Metric, Outcome


def library_versions() -> dict[str, str]:
    libraries = ("torch", "transformers", "trl", "peft", "bitsandbytes", "datasets", "accelerate")
    return {name: importlib.metadata.version(name) for name in libraries}


def write_report(
    run: Run,
    metrics: Sequence[Metric],
    before: Outcome,
    after: Outcome,
    details: Callable[[Outcome], Mapping[str, object]] = lambda _: {},
    baselines: Mapping[str, Outcome] | None = None,
    **more: object,
) -> dict[str, object]:
    """Write report.json, and return what it holds but for the curves."""
    report: dict[str, object] = {
        "steps": run.progress["steps"],
        "finished": run.progress["finished"],
        "skipped_steps": run.progress["skipped_steps"],
        "resumed_from_step": run.resumed_from or None,
        "train_seconds": run.progress["seconds"],
        "tokens_per_second": run.progress["tokens"] / run.progress["seconds"],
        "peak_memory_gib": max(run.peak_bytes, torch.cuda.max_memory_allocated()) / 2**30 or None,
        "versions": library_versions(),
        "baselines": {
            name: {each.name: each.compute(side) for each in metrics}
            for name, side in (baselines or {}).items()
        },
        "intervals": {each.name: likely_range(each, after) for each in metrics},
        **more,
    }
    for name, side in (("before", before), ("after", after)):
        always = {"loss": None, "exact_match": None, "stop_rate": None, "answered": len(side.samples)}
        report[name] = {**always, **{each.name: each.compute(side) for each in metrics}, **details(side)}
    write_json(run.folder / "report.json", report | {"history": run.progress["history"]})
    return report


def likely_range(metric: Metric, outcome: Outcome) -> tuple[float, float] | None:
    """Where the score on many more such rows would lie, 19 times in 20."""
    values = outcome.values.get(metric.name, [])
    if len(values) < 2:
        return None
    mean, count, most = fmean(values), len(values), 1 if metric.style.endswith("%") else math.inf
    margin = 1.96 * stdev(values) / math.sqrt(count)
    if set(values) <= {0, 1}:  # Wilson's interval, which does not shrink to nothing when all are right.
        margin = 1.96 * math.sqrt(count * mean * (1 - mean) + 0.96) / (count + 3.84)
        mean = (count * mean + 1.92) / (count + 3.84)
    return max(0, mean - margin), min(most, mean + margin)


def score_table(
    metrics: Sequence[Metric], before: Outcome, after: Outcome, baselines: Mapping[str, Outcome] | None = None
) -> pandas.DataFrame:
    """A table of each metric before training, for each baseline, and after, with its 95% range."""
    others = {"before": before, **(baselines or {})}
    sides = {
        BASELINE_NAMES[name][0] if name in BASELINE_NAMES else name: side for name, side in others.items()
    }
    lines = []
    for metric in filter(lambda each: each.compute(after) is not None, metrics):
        scores = [metric.compute(side) for side in (*sides.values(), after)]
        cells = ["" if score is None else format(score, metric.style) for score in scores]
        ends = (format(end, metric.style) for end in likely_range(metric, after) or ())
        lines.append([metric.label, *cells, " to ".join(ends)])
    table = pandas.DataFrame(lines, columns=["Measure", *sides, "After", "95% range"])
    return table.loc[:, (table != "").any()]


def show_table(table: pandas.DataFrame) -> None:
    """Show a table in a notebook, unless it is empty."""
    from IPython.display import display  # A script has no need of it.

    if not table.empty:
        look = {"text-align": "left", "vertical-align": "top", "white-space": "pre-wrap"}
        display(table.style.hide().format(escape="html").set_properties(**look))


def print_table(table: pandas.DataFrame) -> None:
    """Print a table as plain text, unless it is empty."""
    if not table.empty:
        print(table.to_string(index=False, max_colwidth=32))


def sample_table(before: Outcome, after: Outcome) -> pandas.DataFrame:
    """The first few held-out rows, with the answers before and after training."""
    samples = [[*old, new[-1]] for old, new in zip(before.samples[:5], after.samples, strict=False)]
    return pandas.DataFrame(samples, columns=["Prompt", "Expected", "Before", "After"]).map("{:.500}".format)


def plot_curves(run: Run, name: str) -> None:
    """Plot a logged value, such as the loss, on the training rows and on the held-out ones."""
    from matplotlib import pyplot  # A script has no need of it.

    _, axes = pyplot.subplots(figsize=(7, 3), subplot_kw={"xlabel": "step", "ylabel": name})
    for label, curve in {"training": run.curve(name), "held out": run.curve(f"eval_{name}")}.items():
        axes.plot(list(curve), list(curve.values()), ".-", label=label)
    axes.legend()
    pyplot.show()
