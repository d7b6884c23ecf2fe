"""Writing down how a run went, and setting before beside after."""

import importlib.metadata
from collections.abc import Callable, Mapping, Sequence

import pandas
import torch
from IPython.display import display

from ..training.files import write_json
from ..training.runs import Run
from .metric import Metric, Outcome


def write_report(
    run: Run,
    metrics: Sequence[Metric],
    before: Outcome,
    after: Outcome,
    details: Callable[[Outcome], Mapping[str, object]] = lambda _: {},
) -> dict[str, object]:
    libraries = ("torch", "transformers", "trl", "peft", "bitsandbytes", "datasets", "accelerate")
    report: dict[str, object] = {
        "steps": run.progress["steps"],
        "finished": run.progress["finished"],
        "resumed_from_step": run.resumed_from or None,
        "train_seconds": run.progress["seconds"],
        "tokens_per_second": run.progress["tokens"] / run.progress["seconds"],
        "peak_memory_gib": max(run.peak_bytes, torch.cuda.max_memory_allocated()) / 2**30 or None,
        "versions": {name: importlib.metadata.version(name) for name in libraries},
    }
    for name, side in (("before", before), ("after", after)):
        always = {"loss": None, "exact_match": None, "stop_rate": None, "answered": len(side.samples)}
        report[name] = {**always, **{each.name: each.compute(side) for each in metrics}, **details(side)}
    write_json(run.folder / "report.json", report | {"history": run.progress["history"]})
    return report


def score_table(metrics: Sequence[Metric], *sides: Outcome) -> pandas.DataFrame:
    known = [each for each in metrics if each.compute(sides[-1]) is not None]
    lines = [[each.label, *(format(each.compute(side), each.style) for side in sides)] for each in known]
    return pandas.DataFrame(lines, columns=["Measure", "Before", "After"])


def show_table(table: pandas.DataFrame) -> None:
    if not table.empty:
        look = {"text-align": "left", "vertical-align": "top", "white-space": "pre-wrap"}
        display(table.style.hide().format(escape="html").set_properties(**look))


def print_table(table: pandas.DataFrame) -> None:
    if not table.empty:
        print(table.to_string(index=False, max_colwidth=32))
