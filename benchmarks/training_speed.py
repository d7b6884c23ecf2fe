"""The generated notebook beside plain TRL scripts, on the same rows, model, quantization, rank and schedule.

python -m benchmarks.training_speed ROWS.jsonl [--model ID] [--rows 48] [--rounds 3]
"""

import argparse
import json
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from notebook_builder import Recipe, build
from notebook_builder.catalog.gpus import catalog_gpus
from notebook_builder.data.source import load_source
from tests.support.kernel import Kernel
from tests.support.samples import write_rows

BASELINES = {"TRL's defaults, batch 4": (4, 1), "batch 1, 4 accumulation steps": (1, 4)}
HELD_OUT = 24
# Positions that the trainer computes for each real token, over one epoch.
COMPUTED = "sum(batch['input_ids'].numel() for batch in trainer.get_train_dataloader())"


def run_baseline(folder: Path, model: str, batch: int, accumulation: int) -> dict[str, float] | None:
    """None when it runs out of memory."""
    arguments = [str(folder), model, str(batch), str(accumulation)]
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.plain_trl", *arguments], capture_output=True, text=True
    )
    if done.returncode:
        if "OutOfMemoryError" in done.stderr:
            return None
        raise RuntimeError(done.stderr[-3000:])
    return json.loads(done.stdout.splitlines()[-1])


def run_notebook(folder: Path) -> dict[str, float]:
    for trained in [*folder.glob("out/checkpoint-*"), *folder.glob("out/adapter")]:
        shutil.rmtree(trained)  # The measures from before training stay, which saves generating them again.
    with Kernel(folder) as kernel:
        kernel.run_all(folder / "notebook.ipynb", until="train")
        progress = kernel.value("progress")
        loss = kernel.value("measure_model(model, encoder, [], eval_data, dtype)['loss']")
        return {**progress, "computed": kernel.value(COMPUTED), "loss": loss}


def describe_gpu() -> dict[str, Any]:
    """`planned_as` is the value for hardware.gpu: the catalog's name for the card, or else its size."""
    import torch

    if not torch.cuda.is_available():
        return {
            "name": f"CPU, {torch.get_num_threads()} threads",
            "compute_capability": 0,
            "planned_as": "cpu",
        }
    card = torch.cuda.get_device_properties(0)
    size, words = round(card.total_memory / 2**30, 2), re.split(r"\W+", card.name)
    known = (
        gpu.name for gpu in catalog_gpus() if gpu.colab_type in words and abs(gpu.capacity_gib - size) < 1
    )
    return {
        "name": card.name,
        "capacity_gib": size,
        "compute_capability": card.major + card.minor / 10,
        "cuda": torch.version.cuda,
        "planned_as": next(known, size),
    }


def compare(folder: Path, model: str, train: list[Any], held_out: list[Any], rounds: int) -> dict[str, Any]:
    """Each run's medians, and the notebook's against the faster baseline's."""
    recipe = Recipe(
        model={"id": model},
        data={
            "source": write_rows(folder / "train.jsonl", train),
            "eval_source": write_rows(folder / "eval.jsonl", held_out),
        },
        hardware={"gpu": describe_gpu()["planned_as"]},
        training={"num_train_epochs": 1},
        output={"output_dir": "out"},
    )
    notebook = build(recipe)
    notebook.save(folder / "notebook.ipynb")
    results: dict[str, list[dict[str, float]]] = {name: [] for name in ("notebook", *BASELINES)}
    for _ in range(rounds):  # In turn, so that a slow spell of the machine meets all alike.
        for name, runs in results.items():
            run = run_baseline(folder, model, *BASELINES[name]) if name in BASELINES else run_notebook(folder)
            runs += [run] if run else []
            told = f"{run['seconds']:.1f} s, held-out loss {run['loss']:.4f}" if run else "out of memory"
            print(f"{name}: {told}", flush=True)

    medians = {name: _medians(runs) for name, runs in results.items() if runs}
    comparison: dict[str, Any] = {
        "planned": {key: choice.value for key, choice in notebook.plan.choices.items()},
        "runs": medians,
        "out_of_memory": [name for name in results if name not in medians],
    }
    if baselines := [medians[name] for name in BASELINES if name in medians]:
        ours, faster = medians["notebook"], max(baselines, key=lambda run: run["tokens_per_second"])
        comparison["speed_ratio"] = ours["tokens_per_second"] / faster["tokens_per_second"]
        comparison["loss_ratio"] = ours["loss"] / faster["loss"]
    return comparison


def _medians(runs: list[dict[str, float]]) -> dict[str, float]:
    seconds, loss = (statistics.median(run[measure] for run in runs) for measure in ("seconds", "loss"))
    return {
        "steps": runs[0]["steps"],
        "seconds": seconds,
        "tokens_per_second": runs[0]["tokens"] / seconds,
        "padding": 1 - runs[0]["tokens"] / runs[0]["computed"],
        "loss": loss,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--rows", type=int, default=48)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    rows = list(load_source(Recipe(data={"source": options.file}).data).rows)
    sample = random.Random(0).sample(rows, options.rows + HELD_OUT)
    print(describe_gpu()["name"], flush=True)
    with tempfile.TemporaryDirectory() as folder:
        train, held_out = sample[: options.rows], sample[options.rows :]
        comparison = compare(Path(folder), options.model, train, held_out, options.rounds)

    print(f"\n{comparison['planned']}\n")
    print(
        "| Run | Steps | Seconds | Real tokens a second | Padding | Held-out loss |\n|---|---|---|---|---|---|"
    )
    row = "| {name} | {steps} | {seconds:.1f} | {tokens_per_second:.1f} | {padding:.1%} | {loss:.4f} |"
    for name, run in comparison["runs"].items():
        print(row.format(name=name, **run))
    if "speed_ratio" in comparison:
        print(
            f"\nAgainst the faster baseline: {comparison['speed_ratio']:.2f} times the speed, "
            f"held-out loss {comparison['loss_ratio'] - 1:+.1%}."
        )


if __name__ == "__main__":
    main()
