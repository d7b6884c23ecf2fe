"""The generated notebook beside plain TRL scripts, on the same rows, model, quantization, rank and schedule.

python -m benchmarks.training_speed ROWS.jsonl [--model ID] [--rows 48] [--rounds 3]
"""

import argparse
import json
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from notebook_builder import Recipe, build
from notebook_builder.data.source import load_source
from tests.support.kernel import Kernel

BASELINES = {"TRL's defaults, batch 4": (4, 1), "batch 1, 4 accumulation steps": (1, 4)}
HELD_OUT = 24
# Positions that the trainer computes for each real token, over one epoch.
COMPUTED = "sum(batch['input_ids'].numel() for batch in trainer.get_train_dataloader())"


def run_baseline(folder: Path, model: str, batch: int, accumulation: int) -> dict[str, float]:
    arguments = [str(folder), model, str(batch), str(accumulation)]
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.plain_trl", *arguments], capture_output=True, text=True
    )
    if done.returncode:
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


def prepare(folder: Path, options: argparse.Namespace) -> None:
    import torch

    rows = list(load_source(Recipe(data={"source": options.file}).data).rows)
    sample = random.Random(0).sample(rows, options.rows + HELD_OUT)
    for name, part in (("train", sample[: options.rows]), ("eval", sample[options.rows :])):
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in part))
    gpu = torch.cuda.get_device_properties(0).total_memory / 2**30 if torch.cuda.is_available() else "cpu"
    recipe = Recipe(
        model={"id": options.model},
        data={"source": str(folder / "train.jsonl"), "eval_source": str(folder / "eval.jsonl")},
        hardware={"gpu": gpu},
        training={"num_train_epochs": 1},
        output={"output_dir": "out"},
    )
    notebook = build(recipe)
    notebook.save(folder / "notebook.ipynb")
    print(torch.cuda.get_device_name() if gpu != "cpu" else f"CPU, {torch.get_num_threads()} threads")
    print({key: choice.value for key, choice in notebook.plan.choices.items()}, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--rows", type=int, default=48)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    results: dict[str, list[dict[str, Any]]] = {name: [] for name in ("notebook", *BASELINES)}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        prepare(folder, options)
        for _ in range(options.rounds):  # In turn, so that a slow spell of the machine meets all alike.
            for name, runs in results.items():
                runs.append(
                    run_baseline(folder, options.model, *BASELINES[name])
                    if name in BASELINES
                    else run_notebook(folder)
                )
                print(
                    f"{name}: {runs[-1]['seconds']:.1f} s, held-out loss {runs[-1]['loss']:.4f}", flush=True
                )

    print(
        "\n| Run | Steps | Seconds | Real tokens a second | Padding | Held-out loss |\n|---|---|---|---|---|---|"
    )
    speed, loss = {}, {}
    for name, runs in results.items():
        seconds, loss[name] = (
            statistics.median(run[measure] for run in runs) for measure in ("seconds", "loss")
        )
        speed[name], padding = runs[0]["tokens"] / seconds, 1 - runs[0]["tokens"] / runs[0]["computed"]
        print(
            f"| {name} | {runs[0]['steps']} | {seconds:.1f} | {speed[name]:.1f} | {padding:.1%} | {loss[name]:.4f} |"
        )
    faster = max(BASELINES, key=speed.__getitem__)
    print(
        f"\nAgainst the faster baseline: {speed['notebook'] / speed[faster]:.2f} times the speed, "
        f"held-out loss {loss['notebook'] / loss[faster] - 1:+.1%}."
    )


if __name__ == "__main__":
    main()
