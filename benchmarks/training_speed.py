"""The generated notebook beside plain TRL scripts, on the same rows, model, quantization, rank and schedule.

python -m benchmarks.training_speed FILE [--rows 48] [--rounds 3] [--labels 25] [--pairs] [key=value ...]
"""

import argparse
import json
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from lora_kit.io.answer_kinds import last_answer
from lora_kit.io.rows import add_system_prompt
from lora_kit.io.types import Message, Row
from notebook_builder import Recipe, build
from tests.support.samples import write_rows

from .gpu.card import describe_gpu
from .gpu.notebook_process import Conditions, NotebookError, child_environment, run_notebook
from .gpu.records import Comparison, Seen, Speed

HELD_OUT = 24
FAR_SLOWER = 1.3  # A baseline that takes this much longer than the other in the first round is not run again.
ANSWER_CHARACTERS = 150


def run_baseline(folder: Path, batch: tuple[int, int], as_t4: bool) -> dict[str, float] | None:
    """None when it runs out of memory."""
    arguments = [str(folder), json.dumps([*batch, as_t4])]
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.plain_trl", *arguments],
        cwd=folder,
        env=child_environment() | {"USE_HUB_KERNELS": "NO"},  # As in the notebook. They would need the Hub.
        capture_output=True,
        encoding="utf-8",
    )
    if done.returncode:
        if "OutOfMemoryError" in done.stderr:
            return None
        raise RuntimeError(done.stderr[-3000:])
    return json.loads(done.stdout.splitlines()[-1])


def time_notebook(folder: Path, as_t4: bool) -> dict[str, float]:
    shutil.rmtree(folder / "out", ignore_errors=True)
    seen: Seen = {}
    try:
        run_notebook(folder / "notebook.ipynb", Conditions(as_t4, only_training=True), seen)
    except NotebookError as error:
        raise RuntimeError(f"{error}\n{seen['details']}") from None
    report = json.loads((folder / "out/report.json").read_text("utf-8"))
    return {
        "steps": report["steps"],
        "seconds": report["train_seconds"],
        "tokens": round(report["tokens_per_second"] * report["train_seconds"]),
        "computed": seen["computed_positions"],
        "loss": report["after"]["loss"],
    }


def compare(
    folder: Path,
    model: str,
    train: Sequence[object],
    held_out: Sequence[object],
    rounds: int,
    planned_as: str | float,
    as_t4: bool = False,
    changes: Mapping[str, object] | None = None,
) -> Comparison:
    """Each run's medians, and the notebook's against the faster baseline's."""
    recipe = Recipe(
        model={"id": model},
        data={
            "source": write_rows(folder / "train.jsonl", train),
            "eval_source": write_rows(folder / "eval.jsonl", held_out),
        },
        hardware={"gpu": planned_as},
        training={"num_train_epochs": 1},
        output={"output_dir": "out"},
    ).override(changes or {})
    notebook = build(recipe)
    notebook.save(folder / "notebook.ipynb")
    (folder / "recipe.json").write_text(json.dumps(notebook.plan.settings.to_dict()), "utf-8")
    step = 4 if notebook.plan.value("training.packing") else notebook.plan.step_size
    batches = {f"TRL's defaults, batch {step}": (step, 1), f"batch 1, {step} accumulation steps": (1, step)}
    results: dict[str, list[dict[str, float]]] = {name: [] for name in ("notebook", *batches)}
    for _ in range(rounds):  # In turn, so that a slow spell of the machine meets all alike.
        first = {name: results[name][0]["seconds"] for name in batches if results[name]}
        for name, runs in results.items():
            if name in first and first[name] > FAR_SLOWER * min(first.values()):
                continue
            run = (
                run_baseline(folder, batches[name], as_t4)
                if name in batches
                else time_notebook(folder, as_t4)
            )
            runs += [run] if run else []
            told = f"{run['seconds']:.1f} s, held-out loss {run['loss']:.4f}" if run else "out of memory"
            print(f"{name}: {told}", flush=True)

    medians = {name: _medians(runs) for name, runs in results.items() if runs}
    comparison: Comparison = {
        "planned": {key: choice["value"] for key, choice in notebook.plan.to_dict()["choices"].items()},
        "runs": medians,
        "out_of_memory": [name for name in results if name not in medians],
    }
    if baselines := [medians[name] for name in batches if name in medians]:
        ours, faster = medians["notebook"], max(baselines, key=lambda run: run["tokens_per_second"])
        comparison["speed_ratio"] = ours["tokens_per_second"] / faster["tokens_per_second"]
        comparison["loss_ratio"] = ours["loss"] / faster["loss"]
    return comparison


def _medians(runs: list[dict[str, float]]) -> Speed:
    seconds, loss = (statistics.median(run[measure] for run in runs) for measure in ("seconds", "loss"))
    return {
        "steps": runs[0]["steps"],
        "seconds": seconds,
        "tokens_per_second": runs[0]["tokens"] / seconds,
        "padding": 1 - runs[0]["tokens"] / runs[0]["computed"],
        "loss": loss,
    }


def with_labels_listed(rows: list[Row], count: int) -> list[Row]:
    """The rows of the first `count` labels, under a system prompt that lists those."""
    labels = sorted({last_answer(row) for row in rows})[:count]
    text = f"Name the customer's intent. Answer with exactly one of: {', '.join(labels)}."
    return add_system_prompt([row for row in rows if last_answer(row) in labels], text)


def as_pairs(rows: list[Row], count: int) -> list[Row]:
    """The `count` longest prompts. Each prefers the opening of its own answer to that of another's."""
    rows = sorted(rows, key=lambda row: -len(row["messages"][0]["content"]))[:count]
    answers: list[Message] = [
        {"role": "assistant", "content": last_answer(row)[:ANSWER_CHARACTERS]} for row in rows
    ]
    return [
        {"prompt": row["messages"][:-1], "chosen": [answers[at]], "rejected": [answers[at - 1]]}
        for at, row in enumerate(rows)
    ]


def main() -> None:
    from notebook_builder.data.source import load_source

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--rows", type=int, default=48)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--labels", type=int, help="list this many labels in a system prompt")
    parser.add_argument("--pairs", action="store_true", help="train DPO on the longest prompts")
    parser.add_argument("changes", nargs="*", help="key=value, for the recipe")
    options = parser.parse_intermixed_args()
    changes = dict(change.split("=", 1) for change in options.changes)
    rows = list(load_source(Recipe().override({"data.source": options.file, **changes}).data).rows)
    changes = {key: value for key, value in changes.items() if not key.startswith("data.")}
    if options.labels:
        rows = with_labels_listed(rows, options.labels)
    if options.pairs:
        rows, changes["method"] = as_pairs(rows, options.rows + HELD_OUT), "dpo"
    sample = random.Random(0).sample(rows, options.rows + HELD_OUT)
    card = describe_gpu()
    print(card["name"], flush=True)
    with tempfile.TemporaryDirectory() as folder:
        train, held_out = sample[: options.rows], sample[options.rows :]
        comparison = compare(
            Path(folder), options.model, train, held_out, options.rounds, card["planned_as"], changes=changes
        )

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
