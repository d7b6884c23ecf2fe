"""Writing down how a run went, and setting before beside after."""

import importlib.metadata
import math
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean, stdev

import pandas
import torch
from IPython.display import display

from ..training.files import write_json
from ..training.runs import Run
from .metric import BASELINE_NAMES, Metric, Outcome


def write_report(
    run: Run,
    metrics: Sequence[Metric],
    before: Outcome,
    after: Outcome,
    details: Callable[[Outcome], Mapping[str, object]] = lambda _: {},
    baselines: Mapping[str, Outcome] | None = None,
    **more: object,
) -> dict[str, object]:
    libraries = ("torch", "transformers", "trl", "peft", "bitsandbytes", "datasets", "accelerate")
    report: dict[str, object] = {
        "steps": run.progress["steps"],
        "finished": run.progress["finished"],
        "skipped_steps": run.progress["skipped_steps"],
        "resumed_from_step": run.resumed_from or None,
        "train_seconds": run.progress["seconds"],
        "tokens_per_second": run.progress["tokens"] / run.progress["seconds"],
        "peak_memory_gib": max(run.peak_bytes, torch.cuda.max_memory_allocated()) / 2**30 or None,
        "versions": {name: importlib.metadata.version(name) for name in libraries},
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
    if not table.empty:
        look = {"text-align": "left", "vertical-align": "top", "white-space": "pre-wrap"}
        display(table.style.hide().format(escape="html").set_properties(**look))


def print_table(table: pandas.DataFrame) -> None:
    if not table.empty:
        print(table.to_string(index=False, max_colwidth=32))
