"""Times each goal's notebook by stage, and building it through each interface. Times are CPU seconds.

python -m benchmarks.stages [GOAL ...] [--bf16] [key=value ...]

A goal runs on its own sample, with the smallest real model of its kind. Installing and downloading are left out.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from notebook_builder import Recipe, build
from notebook_builder.recipe.goals import with_goal
from notebook_builder.recipe.presets import PRESETS
from tests.support.kernel import Kernel

from .gpu.notebook_process import child_environment
from .yardstick import BF16, CHAT

MODELS = {
    "classifier": "",
    "search": "",
    "images": "HuggingFaceTB/SmolVLM-256M-Instruct",
    "speech": "openai/whisper-tiny",
}
STAGES = ("import", "data", "load", "write", "train", "measure", "save", "use")
STAGE_OF_CELL = {
    "model": "load",
    "questions": "write",
    "train": "train",
    "evaluate": "measure",
    **dict.fromkeys(("save", "merge", "ollama", "download"), "save"),
    **dict.fromkeys(("load", "ask", "predict"), "use"),
}


def time_stages(notebook: Path) -> dict[str, float]:
    with Kernel(notebook.parent, child_environment(), cell_seconds=None) as kernel:
        kernel.load(notebook)
        kernel.execute("from benchmarks import stage_clock; stage_clock.count_imports()")
        for cell in kernel.cells:
            if cell == "train":
                kernel.execute("stage_clock.count_measuring(task)")
            kernel.execute(f"stage_clock.switch({STAGE_OF_CELL.get(cell, 'data')!r})")
            kernel.run(cell)
        kernel.execute("stage_clock.switch('between cells')")
        return kernel.value("stage_clock.SECONDS")


def time_command(*arguments: str) -> float:
    def spent() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start = spent()
    subprocess.run([sys.executable, "-m", "notebook_builder", *arguments], check=True, capture_output=True)
    return spent() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "words", nargs="*", help=f"goals ({', '.join(PRESETS)}), and key=value for the recipe"
    )
    parser.add_argument("--bf16", action="store_true", help="for a CPU that is faster in bfloat16")
    options = parser.parse_intermixed_args()
    changes = dict(word.split("=", 1) for word in options.words if "=" in word)
    print(f"| Goal | Build: command | Build: Python | Run | {' | '.join(STAGES)} |")
    for goal in [word for word in options.words if "=" not in word] or PRESETS:
        model = MODELS.get(goal, CHAT)
        given = {"quantization.mode": "none"} | ({"model.id": model} if model else {})
        given |= (BF16 if options.bf16 else {}) | changes
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "run.ipynb")
            command = time_command("build", f"goal={goal}", *map("=".join, given.items()), "-o", str(path))
            recipe = Recipe().override(with_goal(goal, given))
            build(recipe)  # The first call also imports.
            start = time.process_time()
            build(recipe)
            call, seconds = time.process_time() - start, time_stages(path)
        total = sum(seconds.get(name, 0) for name in STAGES)
        shares = " | ".join(f"{seconds.get(name, 0) / total:.0%}" for name in STAGES)
        print(f"| {goal} | {command:.1f} | {call:.2f} | {total:.0f} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
