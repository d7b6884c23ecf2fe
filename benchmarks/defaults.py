"""The automatic learning rate and epochs beside a small grid, by running the generated notebook.

python -m benchmarks.defaults FOLDER [--grid RATExEPOCHS ...] key=value ...

Alone, it runs the notebook with nothing tuned, and prints its report with the baselines and the verdict.
Each point of a grid, such as 1x1, 0.33x1 or 1x2, trains at those multiples of the automatic rate and
epochs, and prints only the trained model's scores. Runs are kept in FOLDER, and resume from there.
"""

import argparse
import json
from pathlib import Path

from notebook_builder import Recipe, build
from tests.support.kernel import Kernel

UNTUNED = {"optimizer.learning_rate": "auto", "quantization.mode": "none"}
SCORES = "{each.name: each.compute(after) for each in METRICS}"
SETTINGS = "dict(rate=config.learning_rate, epochs=config.num_train_epochs, steps=run.progress['steps'])"
REPORTED = ("answer_kind", "before", "after", "baselines", "intervals", "verdict", "accuracy_by_confidence")


def run_grid(kernel: Kernel, points: list[str], loss_only: bool) -> None:
    kernel.run_all(until="measure")
    rate, epochs = kernel.value("[TRAINING['learning_rate'], TRAINING['num_train_epochs']]")
    # The untrained model and the curve are needed only for a verdict.
    kernel.execute("task.measure_before = lambda model: None")
    kernel.edit("train", '"steps" if task.eval_data else "no"', '"no"')
    if loss_only:
        kernel.execute("task.grades_answers = lambda model: False")
    for point in points:
        of_rate, of_epochs = map(float, point.split("x"))
        kernel.execute(
            f"TRAINING.update(learning_rate={of_rate * rate}, num_train_epochs={of_epochs * epochs})"
        )
        kernel.run("train")
        kernel.execute("after = task.measure(model)")
        print(json.dumps(kernel.value(SETTINGS) | {"after": kernel.value(SCORES)}), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--grid", action="append", default=[])
    parser.add_argument("overrides", nargs="+")
    options = parser.parse_intermixed_args()
    notebook = build(Recipe().override(UNTUNED).override(options.overrides))
    with Kernel(options.folder, cell_seconds=None) as kernel:
        kernel.load(notebook.save(options.folder / "run.ipynb")[0])
        if options.grid:
            answers = notebook.plan.workload.answers
            run_grid(kernel, options.grid, loss_only=not answers or answers.kind == "long_text")
        else:
            kernel.run_all(until="evaluate")
            report = kernel.value("report")
            print(
                json.dumps(
                    kernel.value(SETTINGS) | {name: report[name] for name in REPORTED if name in report}
                )
            )


if __name__ == "__main__":
    main()
