"""Trying a few learning rates briefly, before the real run."""

import json
import math
from collections.abc import Sequence

from transformers import Trainer, set_seed

from .brief_runs import briefly, copy_weights, restore_weights
from .files import write_json
from .runs import Run
from .schedule import TRIAL_STEPS

TRIAL_SEQUENCES = 64


def choose_learning_rate(trainer: Trainer, run: Run, factors: Sequence[float]) -> None:
    """Try multiples of the learning rate briefly, and leave the best in the trainer."""
    path = run.folder / "rates.json"
    if not path.exists():
        rates = [float(f"{factor * trainer.args.learning_rate:.2g}") for factor in factors]
        write_json(path, {str(rate): _try_rate(trainer, rate) for rate in rates})
    losses = json.loads(path.read_text(encoding="utf-8"))
    best = min(losses, key=lambda rate: math.inf if losses[rate] is None else losses[rate])
    for rate, loss in losses.items():
        result = "the loss broke" if loss is None else f"loss {loss:.3f}"
        print(f"Learning rate {rate}: {result}{', chosen' if rate == best else ''}")
    trainer.args.learning_rate = run.settings["training"]["learning_rate"] = float(best)


def _try_rate(trainer: Trainer, rate: float) -> float | None:
    """The loss on training rows that the trial does not see, so that the held-out rows choose nothing."""
    args, rows = trainer.args, trainer.train_dataset
    if args.train_sampling_strategy != "sequential":  # Else a batch fits only because it holds neighbours.
        rows = rows.shuffle(seed=args.seed)
    if len(rows) < 2:
        raise RuntimeError(
            "Trying learning rates takes more rows. Remove the line with choose_learning_rate."
        )
    count = max(1, min(TRIAL_SEQUENCES, len(rows) // 5))
    rest = rows.select(range(count, len(rows)))
    whole = args.num_train_epochs * len(rest) / args.train_batch_size / args.gradient_accumulation_steps
    steps = min(TRIAL_STEPS, math.ceil(args.max_steps if args.max_steps > 0 else whole))
    start = copy_weights(trainer.model)
    with briefly(trainer, rest, learning_rate=rate, max_steps=steps, warmup_steps=steps // 10):
        trainer.train()
        loss = trainer.evaluate(rows.select(range(count)))["eval_loss"]
    restore_weights(trainer.model, start)
    set_seed(args.seed)
    return loss if math.isfinite(loss) else None
