"""The automatic learning rate and epochs beside a small grid, by running the generated notebook.

python -m benchmarks.defaults [--grid RATExEPOCHS ...] key=value ...

The notebook first runs whole, with nothing tuned. Each point of the grid, such as 0.33x1 or 1x2, then
trains again at those multiples of the automatic rate and epochs. A line of JSON is printed for each.
"""

import argparse
import json
import tempfile
from pathlib import Path

from notebook_builder import Recipe, build
from tests.support.kernel import Kernel

UNTUNED = {"optimizer.learning_rate": "auto", "quantization.mode": "none"}
SCORES = "{each.name: each.compute(after) for each in METRICS}"
SETTINGS = "dict(rate=config.learning_rate, epochs=config.num_train_epochs, steps=run.progress['steps'])"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--grid", action="append", default=[])
    parser.add_argument("overrides", nargs="+")
    options = parser.parse_args()
    recipe = Recipe().override(UNTUNED).override(options.overrides)
    with tempfile.TemporaryDirectory() as folder, Kernel(folder) as kernel:
        kernel.run_all(build(recipe).save(Path(folder) / "run.ipynb")[0], until="evaluate")
        report = kernel.value("report | {'curve': run.curve('eval_loss')}")
        shown = ("answer_kind", "before", "after", "baselines", "intervals", "verdict", "curve")
        untuned = kernel.value(SETTINGS)
        print(json.dumps(untuned | {name: report[name] for name in shown}), flush=True)
        # The untrained model has been measured, and the curve is needed only for a verdict.
        kernel.edit("train", "before = measure(model)\nprompted = measure(model, told_the_task=True)", "")
        kernel.edit("train", '"steps" if eval_data else "no"', '"no"')
        loss_only = report["answer_kind"] == "long_text"
        for point in options.grid:
            rate, epochs = map(float, point.split("x"))
            changes = {
                "learning_rate": rate * untuned["rate"],
                "num_train_epochs": epochs * untuned["epochs"],
            }
            kernel.execute(f"TRAINING.update({changes})")
            kernel.run("train")
            measure = "measure_loss(model.eval(), eval_data)" if loss_only else "measure(model)"
            kernel.execute(f"with torch.no_grad():\n    after = {measure}")
            print(json.dumps(kernel.value(SETTINGS) | {"after": kernel.value(SCORES)}), flush=True)


if __name__ == "__main__":
    main()
