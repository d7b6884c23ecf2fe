"""Times the Search goal's loss and gradients beside sentence-transformers' own losses. Times are CPU seconds.

python -m benchmarks.search_speed ROWS [--steps 3]

All get the notebook's model, adapter and batches, with their mined negatives.
"""

import argparse
import tempfile
import time
from itertools import islice
from pathlib import Path

from sentence_transformers.sentence_transformer import losses

from lora_kit.search.training import AdapterTrainer
from notebook_builder import Recipe, build
from notebook_builder.recipe.goals import with_goal
from tests.support.kernel import Kernel

from .gpu.notebook_process import child_environment


def time_losses(trainer: AdapterTrainer, steps: int) -> dict[str, float]:
    embedder, size = trainer.loss.model, trainer.loss.mini_batch_size
    ways = {
        "Ours": trainer.loss,
        "Cached": losses.CachedMultipleNegativesRankingLoss(embedder, mini_batch_size=size),
        "Plain": losses.MultipleNegativesRankingLoss(embedder),
    }
    seconds = dict.fromkeys(ways, 0.0)
    embedder.train()
    for batch in islice(trainer.get_train_dataloader(), steps):
        for name, loss in ways.items():
            start = time.process_time()
            loss(*trainer.collect_features(batch)).backward()
            seconds[name] += (time.process_time() - start) / steps
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path)
    parser.add_argument("--steps", type=int, default=3)
    options = parser.parse_args()
    recipe = Recipe().override(with_goal("search", {"data.source": str(options.rows.resolve())}))
    with (
        tempfile.TemporaryDirectory() as folder,
        Kernel(folder, child_environment(), cell_seconds=None) as kernel,
    ):
        kernel.run_all(build(recipe).save(Path(folder, "run.ipynb"))[0], until="measure")
        kernel.execute(
            "from benchmarks.search_speed import time_losses; task.measure_before = lambda _: None"
        )
        kernel.execute(kernel.cells["train"].partition("for attempt in")[0])
        seconds = kernel.value(f"time_losses(trainer, {options.steps})")
    for name, own in seconds.items():
        print(f"{name}: {own:.1f} s a step, {own / seconds['Ours']:.2f} times ours")


if __name__ == "__main__":
    main()
