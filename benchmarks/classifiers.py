"""The classifier's defaults on public data, by running the generated notebook and answering a test file.

python -m benchmarks.classifiers DATA RUNS [JOB ...]

DATA holds the CSV files that JOBS names, each with a text and then its label. The notebook gets only the goal and
the training file. It holds out rows of its own for the verdict, except in a job that needs all of its few rows, where
it reports on the test file. It neither trains nor chooses on that. Runs are kept in RUNS, and resume from there.
"""

import argparse
import csv
import json
import time
from pathlib import Path
from statistics import fmean

from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

from lora_kit.io.targets import split_labels
from notebook_builder import Recipe, build
from notebook_builder.recipe.goals import with_goal
from tests.support.kernel import Kernel

JOBS = {  # The training file, the test file, and whether the notebook reports on the latter.
    "noisy": ("noisy_train.csv", "noisy_test.csv", False),
    "emotions": ("emotions_train.csv", "emotions_test.csv", False),
    "bank77_few": ("bank77_few_train.csv", "banking77_test.csv", True),
    "clinc": ("clinc_train.csv", "clinc_test.csv", False),
}


def score(expected: list[str], answers: list[str], confidences: list[float]) -> dict[str, float]:
    sets = [[split_labels(cell, ";") for cell in side] for side in (expected, answers)]
    right = [one == other for one, other in zip(*sets, strict=True)]
    scores = {"accuracy": fmean(right), "confidence": fmean(confidences)}
    if any(len(labels) > 1 for labels in sets[0]):
        tables = list(map(MultiLabelBinarizer().fit(sets[0] + sets[1]).transform, sets))
        scores |= {f"{each}_f1": f1_score(*tables, average=each) for each in ("micro", "macro")}
        scores["blank"] = answers.count("")
    if "oos" in expected:
        for name, is_oos in (("in_scope", False), ("oos_found", True)):
            scores[name] = fmean(
                hit for hit, label in zip(right, expected, strict=True) if (label == "oos") == is_oos
            )
    return {name: round(value, 4) for name, value in scores.items()}


def run_job(train: Path, test: Path, reports_on_test: bool, folder: Path) -> dict[str, object]:
    files = {"data.source": str(train)} | ({"data.eval_source": str(test)} if reports_on_test else {})
    notebook = build(Recipe().override(with_goal("classifier", files)))
    with test.open(encoding="utf-8", newline="") as file:
        texts, expected = map(list, zip(*list(csv.reader(file))[1:], strict=True))
    with Kernel(folder, cell_seconds=None) as kernel:
        started = time.monotonic()
        shown = kernel.run_all(notebook.save(folder / "run.ipynb")[0], until="ask")
        seconds, cpu_seconds = time.monotonic() - started, kernel.value("__import__('time').process_time()")
        (folder / "shown.txt").write_text(shown, encoding="utf-8")
        answers, _, confidences = zip(*kernel.value(f"answer({texts!r}, details=True)"), strict=True)
        report, wrong_labels = kernel.value("[report, len(task.tuning.wrong_labels)]")
    return score(expected, list(answers), list(confidences)) | {
        "wrong_labels": wrong_labels,
        "seconds": round(seconds),
        "cpu_seconds": round(cpu_seconds),
        "grade": report["verdict"]["grade"],
        "held_out": {"after": report["after"], "probe": report["baselines"]["probe"]},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path)
    parser.add_argument("jobs", nargs="*", help=", ".join(JOBS))
    options = parser.parse_args()
    data = options.data.resolve()
    for job in options.jobs or JOBS:
        train, test, reports_on_test = JOBS[job]
        result = run_job(data / train, data / test, reports_on_test, options.runs / job)
        print(job, json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
