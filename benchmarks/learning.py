"""Whether each method really learns: its generated notebook on a small real model, judged on held-out rows.

python -m benchmarks.learning TRAIN.csv TEST.csv [CASE ...]

The files have a `text` and a `category` column. A case takes some minutes on a CPU.
"""

import csv
import json
import random
import sys
import tempfile
from pathlib import Path
from typing import Any

from notebook_builder import Recipe, build
from tests.support.kernel import Kernel
from tests.support.samples import write_rows

Rows = list[dict[str, Any]]
SMOL = {"model.id": "HuggingFaceTB/SmolLM2-135M-Instruct", "data.system_prompt": "You work for a bank."}
PAIRS = {**SMOL, "training.num_train_epochs": 1, "training.per_device_train_batch_size": 4}
STEPS = {"training.per_device_train_batch_size": 16, "training.gradient_accumulation_steps": 1}
ONE_SENTENCE = {
    **SMOL,
    **STEPS,
    "rewards.use": ["regex"],
    "rewards.pattern": r"^[^.!?\n]{20,}[.!?]$",
    "generation.max_completion_length": 24,
    "generation.num_generations": 4,
    "optimizer.learning_rate": 5e-4,
    "training.max_steps": 25,
}
CASES: dict[str, tuple[str, dict[str, Any]]] = {
    "dpo": ("pairs", {"method": "dpo", **PAIRS, "optimizer.learning_rate": 5e-4}),
    "t5": (
        "labels",
        {"model.id": "google/flan-t5-small", "optimizer.learning_rate": 3e-3, "training.num_train_epochs": 6},
    ),
    "grpo-model": (
        "openings",
        {
            "method": "grpo",
            "model.id": "distilbert/distilgpt2",
            "model.chat_template": "none",
            **STEPS,
            "rewards.use": ["model"],
            "rewards.model_id": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
            "rewards.model_label": "POSITIVE",
            "generation.max_completion_length": 16,
            "generation.beta": 0.04,
            "optimizer.learning_rate": 1e-3,
            "training.max_steps": 40,
        },
    ),
    "reward": ("pairs", {"method": "reward", **PAIRS, "optimizer.learning_rate": 1e-3}),
    "kto": ("pairs", {"method": "kto", **PAIRS, "optimizer.learning_rate": 5e-4}),
    "grpo-rule": ("prompts", {"method": "grpo", **ONE_SENTENCE}),
    "rloo-rule": ("prompts", {"method": "rloo", **ONE_SENTENCE}),
    "rloo-rule-penalty": ("prompts", {"method": "rloo", **ONE_SENTENCE, "generation.beta": 0.05}),
}


def rows_of(kind: str, path: str, held_out: bool) -> Rows:
    if kind == "openings":
        things = ["film", "book", "meal", "hotel", "concert", "game", "trip", "play", "album", "show"]
        things += ["lecture", "party"]
        starts = ["The {} was", "I thought the {} was", "That {} felt", "My friend said the {} was"]
        starts += ["Honestly, this {} is", "After the {} we", "Yesterday's {} seemed", "To me the {} looked"]
        chosen = things[:4] if held_out else things[4:]
        return [{"prompt": start.format(thing)} for thing in chosen for start in starts]
    with Path(path).open(encoding="utf-8", newline="") as file:
        rows = [(row["text"], row["category"]) for row in csv.DictReader(file)]
    if kind == "prompts":
        return [{"prompt": text} for text, _ in rows]
    if kind == "labels":
        return [{"prompt": text, "response": label} for text, label in rows]
    labels, chance = sorted({label for _, label in rows}), random.Random(0)
    return [
        {"prompt": text, "chosen": label, "rejected": chance.choice([x for x in labels if x != label])}
        for text, label in rows
    ]


def run_case(name: str, train: str, test: str, folder: Path) -> dict[str, Any]:
    kind, changes = CASES[name]
    common = {
        "data.source": write_rows(folder / "train.jsonl", rows_of(kind, train, False)),
        "data.eval_source": write_rows(folder / "test.jsonl", rows_of(kind, test, True)),
        "hardware.gpu": "cpu",
        "quantization.mode": "none",
        "training.eval_strategy": "no",
    }
    notebook = build(Recipe().override(common | changes)).save(folder / "run.ipynb")[0]
    with Kernel(folder) as kernel:
        kernel.run_all(notebook)
        samples = kernel.value("[answer for _, _, answer in after.samples[:3]]")
    report = json.loads((folder / "my-finetune/report.json").read_text())
    return {"case": name, **{key: report[key] for key in ("steps", "before", "after")}, "samples": samples}


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    train, test, *names = sys.argv[1:]
    for name in names or CASES:
        with tempfile.TemporaryDirectory() as folder:
            print(json.dumps(run_case(name, train, test, Path(folder))), flush=True)


if __name__ == "__main__":
    main()
