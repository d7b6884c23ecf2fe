"""Writing down how a run went, and setting before beside after."""

import importlib.metadata
from collections.abc import Sequence

import pandas
import torch
from IPython.display import display

from ..training.files import write_json
from ..training.runs import Run
from .metric import Measured, Metric, Outcome

LIBRARIES = ("torch", "transformers", "trl", "peft", "bitsandbytes", "datasets", "accelerate")


def write_report(
    run: Run, metrics: Sequence[Metric[Measured]], before: Measured, after: Measured
) -> dict[str, object]:
    def scores(outcome: Measured) -> dict[str, object]:
        always = {"loss": None, "exact_match": None, "stop_rate": None, "answered": len(outcome.answers)}
        return always | {metric.name: metric.compute(outcome) for metric in metrics} | outcome.details

    report: dict[str, object] = {
        "before": scores(before),
        "after": scores(after),
        "steps": run.progress["steps"],
        "finished": run.progress["finished"],
        "resumed_from_step": run.resumed_from or None,
        "train_seconds": run.progress["seconds"],
        "tokens_per_second": run.progress["tokens"] / run.progress["seconds"],
        "peak_memory_gib": max(run.peak_bytes, torch.cuda.max_memory_allocated()) / 2**30 or None,
        "versions": {name: importlib.metadata.version(name) for name in LIBRARIES},
        "history": run.progress["history"],
    }
    write_json(run.folder / "report.json", report)
    return report


def score_table(metrics: Sequence[Metric[Measured]], before: Measured, after: Measured) -> pandas.DataFrame:
    lines = [
        [metric.label, *(format(metric.compute(outcome), metric.style) for outcome in (before, after))]
        for metric in metrics
        if metric.compute(after) is not None
    ]
    return pandas.DataFrame(lines, columns=["Measure", "Before", "After"])


def sample_table(before: Outcome, after: Outcome) -> pandas.DataFrame:
    pairs = zip(before.answers[:5], after.answers, strict=False)
    lines = [[text[:500] for text in (new.prompt, new.expected, old.text, new.text)] for old, new in pairs]
    return pandas.DataFrame(lines, columns=["Prompt", "Expected", "Before", "After"])


def show_table(table: pandas.DataFrame) -> None:
    if not table.empty:
        look = {"text-align": "left", "vertical-align": "top", "white-space": "pre-wrap"}
        display(table.style.hide().format(escape="html").set_properties(**look))


def print_table(table: pandas.DataFrame) -> None:
    if not table.empty:
        print(table.to_string(index=False, max_colwidth=32))
