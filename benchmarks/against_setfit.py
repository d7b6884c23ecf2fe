"""The whole Classifier notebook beside SetFit's training alone, on the same encoder and rows.

python -m benchmarks.against_setfit TRAIN.csv TEST.csv FOLDER

Both files have a text and then a label in each row. It needs `pip install setfit`.
"""

import csv
import sys
import time
from pathlib import Path
from statistics import fmean

from notebook_builder import Recipe, build
from notebook_builder.recipe.goals import with_goal
from notebook_builder.recipe.inputs import ENCODER
from tests.support.kernel import Kernel

Result = tuple[float, list[str]]  # CPU seconds, and the answers.


def read(path: Path) -> tuple[list[str], list[str]]:
    with path.open(encoding="utf-8", newline="") as file:
        _, *rows = csv.reader(file)
    return [row[0] for row in rows], [row[1] for row in rows]


def notebook(train: Path, texts: list[str], folder: Path) -> Result:
    """Every cell, from the kernel's start to results.zip."""
    recipe = Recipe().override(with_goal("classifier", {"data.source": str(train)}))
    with Kernel(folder, cell_seconds=None) as kernel:
        kernel.run_all(build(recipe).save(folder / "run.ipynb")[0])
        return kernel.value("__import__('time').process_time()"), kernel.value(f"answer({texts!r})")


def setfit(train: Path, texts: list[str], folder: Path) -> Result:
    """At 5 iterations, a quarter of its paper's. Importing and loading are not counted."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    model, (known, labels) = SetFitModel.from_pretrained(ENCODER), read(train)
    arguments = TrainingArguments(str(folder), num_iterations=5, save_strategy="no", report_to="none")
    trainer = Trainer(model, arguments, Dataset.from_dict({"text": known, "label": labels}))
    began = time.process_time()
    trainer.train()
    return time.process_time() - began, list(model.predict(texts))


def main(train: str, test: str, folder: str) -> None:
    texts, labels = read(Path(test))
    for way in (notebook, setfit):
        seconds, answers = way(Path(train).resolve(), texts, Path(folder, way.__name__))
        accuracy = fmean(answer == label for answer, label in zip(answers, labels, strict=True))
        print(f"{way.__name__}: {seconds:.0f} CPU seconds, accuracy {accuracy:.1%}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 4 else sys.exit(__doc__)
