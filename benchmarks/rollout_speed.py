"""Times the Maths goal's first GRPO step beside TRL's defaults, on the same prompts. Times are CPU seconds.

python -m benchmarks.rollout_speed ROWS.jsonl [--answers 16] [--tokens 96] [--unequal] [--bf16]
"""

import argparse
import tempfile
from pathlib import Path

from transformers import Trainer

from notebook_builder import Recipe, build
from notebook_builder.recipe.goals import with_goal
from tests.support.kernel import Kernel

from . import stage_clock
from .gpu.notebook_process import child_environment
from .yardstick import BF16, CHAT

# The notebook's trainer is timed as it stands. The peer gets its rows, rewards, adapter and sizes, and nothing else.
PLAIN_TRL = """
args = trainer.args
sizes = "per_device_train_batch_size gradient_accumulation_steps num_generations max_completion_length seed"
plain = GRPOTrainer(
    AutoModelForCausalLM.from_pretrained(MODEL, dtype=dtype),
    list(task.rewards),
    GRPOConfig("plain", max_steps=1, use_cpu=True, bf16=args.bf16, save_strategy="no", logging_steps=1,
               **{name: getattr(args, name) for name in sizes.split()}),
    trainer.train_dataset,
    peft_config=LoraConfig(task_type="CAUSAL_LM", **LORA),
)
"""
UNEQUAL = "task.rewards[lambda completion_ids, **_: [sum(ids) % 997 / 997 for ids in completion_ids]] = 1"


def time_step(trainer: Trainer) -> dict[str, float]:
    """Generating, the rewards and the gradients. Saving and the optimizer's update are left out."""
    stage_clock.count_as("generate", trainer, "_generate")
    stage_clock.count_as("learn", trainer, "training_step")
    stage_clock.count_imports()
    stage_clock.SECONDS.clear()
    trainer.train()
    [logged] = [each for each in trainer.state.log_history if "completions/mean_length" in each]
    generating, learning = stage_clock.SECONDS["generate"], stage_clock.SECONDS["learn"]
    seconds = {"step": generating + learning, "generating": generating, "learning": learning}
    equal = 100 * logged["frac_reward_zero_std"]
    return seconds | {"tokens an answer": logged["completions/mean_length"], "% with equal rewards": equal}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path)
    parser.add_argument("--answers", type=int, default=16, help="of a step, in batches of 8")
    parser.add_argument("--tokens", type=int, default=96, help="of an answer, at most")
    parser.add_argument("--unequal", action="store_true", help="add a reward, so that no answer is skipped")
    parser.add_argument("--bf16", action="store_true", help="for a CPU that is faster in bfloat16")
    options = parser.parse_args()
    given = {
        "model.id": CHAT,
        "data.source": str(options.rows.resolve()),
        "generation.max_completion_length": options.tokens,
        "training.per_device_train_batch_size": 8,
        "training.gradient_accumulation_steps": options.answers // 8,
        "training.max_steps": 1,
        "training.eval_strategy": "no",
    }
    recipe = Recipe().override(with_goal("maths", given | (BF16 if options.bf16 else {})))
    with tempfile.TemporaryDirectory() as folder, Kernel(folder, child_environment()) as kernel:
        kernel.run_all(build(recipe).save(Path(folder, "run.ipynb"))[0], until="measure")
        kernel.execute("from benchmarks.rollout_speed import time_step; task.measure_before = lambda _: None")
        if options.unequal:
            kernel.execute(UNEQUAL)
        kernel.edit(
            "train", "trainer.train(resume_from_checkpoint=run.resume_point)", "ours = time_step(trainer)"
        )
        kernel.run("train")
        kernel.execute(PLAIN_TRL + "theirs = time_step(plain)")
        ours, theirs = kernel.value("[ours, theirs]")
    for name, figures in (("Ours", ours), ("TRL", theirs)):
        print(f"{name}: " + ", ".join(f"{part} {value:.1f}" for part, value in figures.items()))
    print(f"{theirs['step'] / ours['step']:.2f} times as fast.")


if __name__ == "__main__":
    main()
