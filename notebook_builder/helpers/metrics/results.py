"""Showing whether the training worked, and writing it down."""

import html
import json
import math
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

import torch


def write_report(
    folder: Path, before: dict[str, Any], after: dict[str, Any], progress: dict[str, Any]
) -> dict[str, Any]:
    always = ("loss", "exact_match", "stop_rate", "answered")
    measures = [name for name in (*always, *after) if name not in ("samples", "log_probs")]
    libraries = ("torch", "transformers", "trl", "peft", "bitsandbytes", "datasets", "accelerate")
    peak = (
        max(progress["peak_bytes"], torch.cuda.max_memory_allocated()) if torch.cuda.is_available() else None
    )
    report = {
        "before": {name: before.get(name) for name in measures},
        "after": {name: after.get(name) for name in measures},
        "steps": progress["steps"],
        "finished": progress["finished"],
        "resumed_from_step": progress["resumed_from_step"],
        "train_seconds": progress["seconds"],
        "tokens_per_second": progress["tokens"] / progress["seconds"],
        "peak_memory_gib": peak and peak / 2**30,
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
    name = "reward" if "reward" in report["after"] else "loss"
    axes.plot(*_curve(report, name), ".-", label="training")
    if (held_out := _curve(report, f"eval_{name}"))[0]:
        axes.plot(*held_out, "o-", label="held out")
    axes.set(xlabel="step", ylabel=name)
    axes.legend()
    pyplot.show()


def judge_run(report: dict[str, Any]) -> list[str]:
    """Plain warnings about a run that did not go well."""
    before, after = report["before"], report["after"]
    if "reward" in after:
        return _judge_rewards(before, after)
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
    if (after.get("answer_loss") or 0) > 1.5 * (before.get("answer_loss") or 0) + 0.1:
        warnings.append(
            "The good answers have become much less likely too, so read the samples. Lower the learning rate, "
            'raise beta, or with DPO add "sft" to loss_type.'
        )
    if after["stop_rate"] is not None and after["stop_rate"] < 0.8:
        warnings.append(
            "Many answers run on past the expected length. Train longer, and see that few rows are cut."
        )
    return warnings


def _judge_rewards(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    if after["reward"] is None:
        return []
    noise = 2 * math.hypot(before["reward_error"] or 0, after["reward_error"] or 0)
    if after["reward"] < before["reward"] - noise:
        return ["The reward fell. Lower the learning rate."]
    if after["reward"] <= before["reward"] + noise:
        return [
            f"The reward changed by no more than chance would (±{noise:.3f}). Train longer, or raise the learning rate."
        ]
    return []


def show_results(report: dict[str, Any], before: dict[str, Any], after: dict[str, Any]) -> None:
    labels = {
        "loss": "Held-out loss",
        "accuracy": "Prefers the better answer",
        "reward_accuracy": "Moved towards the better answer",
        "answer_loss": "Loss on the good answers",
        "reward": "Mean reward",
        "exact_match": "Exact matches",
        "stop_rate": "Answers that stop in time",
    }
    measures = [
        [
            label,
            *(
                format(side[name], ".3f" if name.endswith(("loss", "reward")) else ".0%")
                for side in (before, after)
            ),
        ]
        for name, label in labels.items()
        if after.get(name) is not None
    ]
    if len(after.get("rewards", ())) > 1:
        measures += [
            [name, *(f"{side['rewards'][name]:.3f}" for side in (before, after))] for name in after["rewards"]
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
    if "ipykernel" not in sys.modules:
        for line in (header, *lines):
            print("  ".join(" ".join(text.split())[:32].ljust(32) for text in line).rstrip())
        return
    from IPython.display import HTML, display

    def cells(tag: str, texts: list[str]) -> str:
        style = "text-align:left;vertical-align:top;white-space:pre-wrap;padding:4px 12px"
        shown = [html.escape(text if len(text) < 500 else text[:500] + "…") for text in texts]
        return "<tr>" + "".join(f'<{tag} style="{style}">{text}</{tag}>' for text in shown) + "</tr>"

    display(HTML(f"<table>{cells('th', header)}{''.join(cells('td', line) for line in lines)}</table>"))
