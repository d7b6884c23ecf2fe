"""Run, correct a short sheet, and run again: the real notebook, scored on test rows that it never sees.

python -m benchmarks.review_loop DATA RUNS [wrong] [names] [other] [drafts] [--seeds N ...]

wrong    finds the wrong labels of noisy_train.csv, corrects 60 rows of review.csv, and compares the two runs
names    starts from the same texts with no labels, then fills in 60 rows of review.csv, or 60 random rows
other    does that on every fourth intent of BANKING77
drafts   has a chat model, in bfloat16, draft the labels of 100 of those texts

DATA holds the files, which docs/review.md describes. The true labels stand in for a person.
"""

import argparse
import csv
import json
import random
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from lora_kit.export.spreadsheets import write_csv
from notebook_builder import build
from notebook_builder.data.coming_back import open_with_files
from tests.support.kernel import Kernel

FILLED = 60
DRAFTER, DRAFTED = "HuggingFaceTB/SmolLM2-1.7B-Instruct", 100
BF16 = ("hardware.gpu=L4", "training.mixed_precision=bf16", "quantization.mode=none")
Labelled = dict[str, str]  # By text.


class Bench(NamedTuple):
    kernel: Kernel
    folder: Path
    seed: int
    truth: Labelled
    test: Labelled

    def run(self, name: str, files: Sequence[Path], *overrides: str) -> float:
        """As `lora-notebook build FILES OVERRIDES` and Run all. Gives the accuracy on the test rows."""
        (place := self.folder / name).mkdir(parents=True, exist_ok=True)
        settings = [f"data.seed={self.seed}", "output.output_dir=out", "output.merge=false", *overrides]
        recipe, origin, _ = open_with_files(files, settings)
        self.kernel.execute(f"%reset -f\n__import__('os').chdir({str(place)!r})")
        shown = self.kernel.run_all(build(recipe, origin=origin).save(place / "run.ipynb")[0])
        (place / "shown.txt").write_text(shown, encoding="utf-8")
        answers = self.kernel.value(f"answer({list(self.test)!r})")
        return round(100 * fmean(map(str.__eq__, answers, self.test.values())), 1)

    def start(self, name: str, rows: Labelled, *overrides: str) -> float:
        self.folder.mkdir(parents=True, exist_ok=True)
        write_csv(file := self.folder / f"{name}.csv", ["text", "label"], rows.items())
        return self.run(name, [], "goal=classifier", f"data.source={file}", *overrides)

    def come_back(self, earlier: str, name: str, *more: Path) -> float:
        """With the first rows of the earlier run's review.csv filled in."""
        rows = read_rows(self.folder / earlier / "out/review.csv")
        for row in rows[:FILLED]:
            row["label"] = self.truth[row["text"]]
        write_csv(sheet := self.folder / f"{name}.csv", list(rows[0]), (list(row.values()) for row in rows))
        return self.run(name, [self.folder / earlier / "run.ipynb", sheet, *more])

    def report(self, name: str) -> dict[str, object]:
        return json.loads((self.folder / name / "out/report.json").read_bytes())

    @property
    def names(self) -> str:
        return "classify.labels=" + "\n".join(sorted(set(self.truth.values())))


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_labelled(path: Path) -> Labelled:
    return {text.strip(): label for text, label in (row.values() for row in read_rows(path))}


def wrong_labels(bench: Bench, noisy: Labelled) -> dict[str, object]:
    first = bench.start("first", noisy)
    listed = [row["text"] for row in read_rows(bench.folder / "first/out/review.csv")[:FILLED]]
    found = sum(noisy[text] != bench.truth[text] for text in listed)
    second = bench.come_back("first", "second", bench.folder / "first/out/results.zip")
    return {
        "first": first,
        "found": found,
        "second": second,
        "compared": bench.report("second")["comparison"],
    }


def from_names(bench: Bench) -> dict[str, object]:
    unlabelled = dict.fromkeys(bench.truth, "")
    result = {
        "names": bench.start("names", unlabelled, bench.names),
        "review": bench.come_back("names", "review"),
    }
    drawn = dict(random.Random(bench.seed).sample(list(bench.truth.items()), FILLED))
    result["random"] = bench.start("random", unlabelled | drawn, bench.names)
    return {**result, "verdict": bench.report("review")["verdict"]}


def from_drafts(bench: Bench) -> dict[str, object]:
    texts, result = random.Random(bench.seed).sample(list(bench.truth), DRAFTED), {}
    for name, more in {
        "names": (),
        "drafts": ("classify.draft_labels=true", f"classify.drafter={DRAFTER}"),
    }.items():
        accuracy = bench.start(name, dict.fromkeys(texts, ""), bench.names, *BF16, *more)
        rows = read_rows(bench.folder / name / "out/model_labels.csv")
        right = sum(row["model_label"] == bench.truth[row["text"]] for row in rows)
        result[name] = {"labels_right": f"{right} of {len(rows)}", "accuracy": accuracy}
    return dict(result)


def some_intents(data: Path) -> tuple[Labelled, Labelled]:
    """Of every fourth intent: 500 training rows, as unevenly spread as they come, and all test rows."""
    train, test = (read_labelled(data / f"banking77_{part}.csv") for part in ("train", "test"))
    intents = sorted(set(train.values()))[::4]
    train, test = (
        {text: label for text, label in rows.items() if label in intents} for rows in (train, test)
    )
    return dict(random.Random(0).sample(list(train.items()), 500)), test


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path)
    parser.add_argument("jobs", nargs="*", default=["wrong", "names", "other", "drafts"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[42])
    options = parser.parse_args()
    noisy, *corrected = (
        read_labelled(options.data / f"noisy_{part}.csv") for part in ("train", "train_corrected", "test")
    )
    jobs = {
        "wrong": lambda bench: wrong_labels(bench, noisy),
        "names": from_names,
        "other": from_names,
        "drafts": from_drafts,
    }
    with Kernel(options.runs, cell_seconds=None) as kernel:
        for job in options.jobs:
            rows = some_intents(options.data) if job == "other" else corrected
            for seed in options.seeds:
                bench = Bench(kernel, options.runs.resolve() / f"{job}-{seed}", seed, *rows)
                print(job, seed, json.dumps(jobs[job](bench)), flush=True)
        print("CPU seconds of the notebooks:", round(kernel.value("__import__('time').process_time()")))


if __name__ == "__main__":
    main()
