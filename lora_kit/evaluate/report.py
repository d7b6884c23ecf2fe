"""How a run went: the verdict, the tables, the curves and report.json."""

import importlib.metadata
from collections.abc import Sequence

import pandas
import torch

from ..io.earlier_run import Prediction
from ..review.comparison import compare_runs
from ..runtime.process import is_script
from ..tasks.task import Task
from ..train.files import write_json
from ..train.runs import Run
from .metric import Metric, Outcome
from .pooling import with_folds
from .predictions import write_predictions
from .tables import likely_range, score_table
from .verdict import ALREADY_LEARNED, describe_measured


def report(
    run: Run,
    task: Task,
    metrics: Sequence[Metric],
    before: Outcome,
    after: Outcome,
    earlier: Sequence[Prediction] = (),
) -> dict[str, object]:
    """Show the verdict, the curves and the tables. Write report.json and predictions.csv, and return the report.

    With the answers of an `earlier` run, it compares the two, and lists what got better and worse in changes.csv.
    """
    before, after = with_folds(run, before, after)
    verdict = ALREADY_LEARNED if run.began_with_held_out else task.verdict(run, metrics, before, after)
    comparison = compare_runs(task, metrics, after, earlier) if earlier else None
    if comparison:
        verdict = verdict._replace(result=f"{verdict.result} {comparison.text}")
    print(verdict.text)
    if run.chose_step:
        print("These rows also chose when to stop, so the scores are a little too good.")
    if measured := describe_measured(run):
        print(measured)

    def scores(outcome: Outcome) -> dict[str, object]:
        return {each.name: each.compute(outcome) for each in metrics}

    content: dict[str, object] = {
        "steps": run.progress["steps"],
        "finished": run.progress["finished"],
        "added_steps": run.progress["held_steps"],
        "ended_by": run.progress["ended_by"] or None,
        "measured_model": "before_last_pass" if run.progress["learned_held_out"] else "saved",
        "cross_validated": bool(run.folds),
        "skipped_steps": run.progress["skipped_steps"],
        "resumed_from_step": run.resumed_from or None,
        "train_seconds": run.progress["seconds"],
        "tokens_per_second": run.progress["tokens"] / run.progress["seconds"],
        "peak_memory_gib": max(run.peak_bytes, torch.cuda.max_memory_allocated()) / 2**30 or None,
        "versions": library_versions(),
        "baselines": {name: scores(outcome) for name, outcome in before.baselines.items()},
        "intervals": {each.name: likely_range(each, after) for each in metrics},
        "verdict": {"grade": verdict.grade, "cause": verdict.cause, "text": verdict.text},
        **task.report_details(after),
    }
    if comparison:
        content["comparison"] = comparison.summary
        comparison.write(run.folder)
    if run.chose_step:
        content["held_out_rows_chose_the_step"] = True
    for name, outcome in (("before", before), ("after", after)):
        always = {"loss": None, "exact_match": None, "stop_rate": None, "answered": len(outcome.samples)}
        content[name] = {**always, **scores(outcome), **task.outcome_details(outcome)}
    write_json(run.folder / "report.json", content | {"history": run.progress["history"]})
    write_predictions(run.folder, after)
    if not is_script():
        plot_curves(run, task.curve)
    changes = [comparison.table()] if comparison else []
    for table in (score_table(metrics, before, after), *changes, *task.tables(metrics, before, after)):
        show_table(table)
    return content


def library_versions() -> dict[str, str]:
    libraries = ("torch", "transformers", "trl", "peft", "bitsandbytes", "datasets", "accelerate")
    return {name: importlib.metadata.version(name) for name in libraries}


def show_table(table: pandas.DataFrame) -> None:
    if table.empty:
        return
    if is_script():
        print(table.to_string(index=False, max_colwidth=32))
        return
    from IPython.display import display  # A script has no need of it.

    look = {"text-align": "left", "vertical-align": "top", "white-space": "pre-wrap"}
    display(table.style.hide().format(escape="html").set_properties(**look))


def plot_curves(run: Run, name: str) -> None:
    """A logged value, such as the loss, on the training rows and on the held-out ones."""
    from matplotlib import pyplot  # A script has no need of it.

    _, axes = pyplot.subplots(figsize=(7, 3), subplot_kw={"xlabel": "step", "ylabel": name})
    for label, curve in {"training": run.curve(name), "held out": run.curve(f"eval_{name}")}.items():
        axes.plot(list(curve), list(curve.values()), ".-", label=label)
    axes.legend()
    pyplot.show()
