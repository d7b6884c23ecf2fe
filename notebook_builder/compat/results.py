"""The released `helpers.results`, which worked on the report as a dictionary."""

import sys
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, cast

import torch

from ..helpers.metrics.metric import EXACT_MATCH, LOSS, STOP_RATE
from ..helpers.metrics.preferences import ANSWER_LOSS, MOVED_TO_BETTER, PREFERS_BETTER
from ..helpers.metrics.rewarded import REWARD
from ..helpers.metrics.verdict import judge_preferences, judge_rewards
from ..helpers.training.files import write_json
from ..helpers.training.runs import Run
from .measures import Measures, Report, as_outcome

if TYPE_CHECKING:
    from .training import FinalProgress

__all__ = ["judge_run", "plot_losses", "show_results", "write_report"]


def write_report(folder: Path, before: Measures, after: Measures, progress: "FinalProgress") -> Report:
    # Not today's write_report, whose module needs IPython, which a script's environment may lack.
    names = ("loss", "exact_match", "stop_rate", "answered", *after)
    libraries = ("torch", "transformers", "trl", "peft", "bitsandbytes", "datasets", "accelerate")
    peak = (
        max(progress["peak_bytes"], torch.cuda.max_memory_allocated()) if torch.cuda.is_available() else None
    )

    def without_rows(side: Measures) -> Measures:
        return cast(
            Measures, {name: side.get(name) for name in names if name not in ("samples", "log_probs")}
        )

    report: Report = {
        "before": without_rows(before),
        "after": without_rows(after),
        "steps": progress["steps"],
        "finished": progress["finished"],
        "resumed_from_step": progress["resumed_from_step"],
        "train_seconds": progress["seconds"],
        "tokens_per_second": progress["tokens"] / progress["seconds"],
        "peak_memory_gib": peak and peak / 2**30,
        "versions": {name: metadata.version(name) for name in libraries},
        "history": progress["history"],
    }
    write_json(folder / "report.json", report)
    return report


def _run_of(report: Report) -> Run:
    """Only for its curves: it never opens a folder."""
    run = Run(Path())
    run.progress["history"] = report["history"]
    return run


def plot_losses(report: Report) -> None:
    from matplotlib import pyplot

    run, name = _run_of(report), "reward" if "reward" in report["after"] else "loss"
    _, axes = pyplot.subplots(figsize=(7, 3))
    axes.plot(list(run.curve(name)), list(run.curve(name).values()), ".-", label="training")
    if held_out := run.curve(f"eval_{name}"):
        axes.plot(list(held_out), list(held_out.values()), "o-", label="held out")
    axes.set(xlabel="step", ylabel=name)
    axes.legend()
    pyplot.show()


def judge_run(report: Report) -> list[str]:
    before, after = as_outcome(report["before"]), as_outcome(report["after"])
    if "reward" in report["after"]:
        return list(judge_rewards(before, after))
    return list(
        judge_preferences(_run_of(report), before, after)
    )  # Without an answer_loss, it judges the losses.


def show_results(report: Report, before: Measures, after: Measures) -> None:
    scores = [
        [metric.label, *(format(side.get(metric.name), metric.style) for side in (before, after))]
        for metric in (LOSS, PREFERS_BETTER, MOVED_TO_BETTER, ANSWER_LOSS, REWARD, EXACT_MATCH, STOP_RATE)
        if after.get(metric.name) is not None
    ]
    if len(after.get("rewards", ())) > 1:
        scores += [
            [name, *(f"{side['rewards'][name]:.3f}" for side in (before, after))] for name in after["rewards"]
        ]
    if scores:
        _show(["", "Before", "After"], scores)
    else:
        print("No rows were held out, so there is no before and after.")
    earlier = {sample["prompt"]: sample["answer"] for sample in before["samples"]}
    if samples := [
        [s["prompt"], s["expected"], earlier.get(s["prompt"], ""), s["answer"]] for s in after["samples"]
    ]:
        print(f"Answers were generated for {after['answered']} held-out rows. Some of them:")
        _show(["Prompt", "Expected", "Before", "After"], samples)
    for warning in judge_run(report):
        print(f"⚠️ {warning}")


def _show(header: list[str], lines: list[list[str]]) -> None:
    if "ipykernel" in sys.modules:
        import pandas

        from ..helpers.metrics.report import show_table

        show_table(pandas.DataFrame(lines, columns=header))
    else:
        for line in (header, *lines):
            print("  ".join(" ".join(text.split())[:32].ljust(32) for text in line).rstrip())
