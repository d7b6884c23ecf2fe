"""Showing whether the training worked, and writing it down."""

import html
import json
from importlib import metadata
from pathlib import Path
from typing import Any

import torch
from IPython.display import HTML, display


def write_report(
    folder: Path, before: dict[str, Any], after: dict[str, Any], progress: dict[str, Any]
) -> dict[str, Any]:
    measures = ("loss", "exact_match", "stop_rate", "answered")
    libraries = ("torch", "transformers", "trl", "peft", "bitsandbytes", "datasets", "accelerate")
    report = {
        "before": {name: before[name] for name in measures},
        "after": {name: after[name] for name in measures},
        "steps": progress["steps"],
        "finished": progress["finished"],
        "resumed_from_step": progress["resumed_from_step"],
        "train_seconds": progress["seconds"],
        "tokens_per_second": progress["tokens"] / progress["seconds"],
        "peak_memory_gib": torch.cuda.max_memory_allocated() / 2**30 if torch.cuda.is_available() else None,
        "versions": {name: metadata.version(name) for name in libraries},
        "history": progress["history"],
    }
    (folder / "report.json").write_text(json.dumps(report, indent=1), encoding="utf-8")
    return report


def _curve(report: dict[str, Any], name: str) -> tuple[list[int], list[float]]:
    entries = [entry for entry in report["history"] if name in entry]
    return [entry["step"] for entry in entries], [entry[name] for entry in entries]


def plot_losses(report: dict[str, Any]) -> None:
    from matplotlib import pyplot

    _, axes = pyplot.subplots(figsize=(7, 3))
    axes.plot(*_curve(report, "loss"), ".-", label="training")
    if report["after"]["loss"] is not None:
        axes.plot(*_curve(report, "eval_loss"), "o-", label="held out")
    axes.set(xlabel="step", ylabel="loss")
    axes.legend()
    pyplot.show()


def judge_run(report: dict[str, Any]) -> list[str]:
    """Plain warnings about a run that did not go well."""
    before, after = report["before"], report["after"]
    steps, held_out = _curve(report, "eval_loss")
    training = _curve(report, "loss")[1]
    third = max(1, len(training) // 3)
    training_fell = sum(training[-third:]) < 0.98 * sum(training[:third])
    warnings = []
    if held_out and training_fell and held_out[-1] > 1.05 * min(held_out) + 0.01:
        step = steps[held_out.index(min(held_out))]
        warnings.append(
            f"Overfitting: the held-out loss was lowest at step {step} and rose afterwards. "
            "Train for fewer epochs, keep the best checkpoint, or add data."
        )
    if after["loss"] is not None and after["loss"] > 1.05 * before["loss"] + 0.01:
        warnings.append("The held-out loss is higher than before. Lower the learning rate or the epochs.")
    elif not (training_fell if after["loss"] is None else after["loss"] < 0.98 * before["loss"]):
        warnings.append("The model has learned little or nothing. Raise the learning rate or the epochs.")
    if after["stop_rate"] is not None and after["stop_rate"] < 0.8:
        warnings.append(
            "Many answers run on past the expected length. Train longer, and see that few rows are cut."
        )
    return warnings


def show_results(report: dict[str, Any], before: dict[str, Any], after: dict[str, Any]) -> None:
    labels = {
        "loss": "Held-out loss",
        "exact_match": "Exact matches",
        "stop_rate": "Answers that stop in time",
    }
    measures = [
        [label, *(format(side[name], ".3f" if name == "loss" else ".0%") for side in (before, after))]
        for name, label in labels.items()
        if after[name] is not None
    ]
    if measures:
        _show_table(["", "Before", "After"], measures)
    else:
        print("No rows were held out, so there is no before and after.")
    earlier = {sample["prompt"]: sample["answer"] for sample in before["samples"]}
    if samples := [
        [s["prompt"], s["expected"], earlier.get(s["prompt"], ""), s["answer"]] for s in after["samples"]
    ]:
        print(f"Answers were generated for {after['answered']} held-out rows. Some of them:")
        _show_table(["Prompt", "Expected", "Before", "After"], samples)
    for warning in judge_run(report):
        print(f"⚠️ {warning}")


def _show_table(header: list[str], lines: list[list[str]]) -> None:
    def cells(tag: str, texts: list[str]) -> str:
        style = "text-align:left;vertical-align:top;white-space:pre-wrap;padding:4px 12px"
        shown = [html.escape(text if len(text) < 500 else text[:500] + "…") for text in texts]
        return "<tr>" + "".join(f'<{tag} style="{style}">{text}</{tag}>' for text in shown) + "</tr>"

    display(HTML(f"<table>{cells('th', header)}{''.join(cells('td', line) for line in lines)}</table>"))
