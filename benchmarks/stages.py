"""Times each goal's notebook by stage, and building it through each interface. Times are CPU seconds.

python -m benchmarks.stages DATA [JOB ...] [--bf16] [key=value ...]

A job runs a goal with the smallest real model of its kind. DATA is the folder of the public files that some jobs
name. Installing and downloading are left out.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from notebook_builder import Recipe, build
from notebook_builder.recipe.goals import with_goal
from tests.support.kernel import Kernel

from .gpu.notebook_process import child_environment
from .lookup_quality import HANDBOOK
from .yardstick import BF16, CHAT, INTENTS


class Job(NamedTuple):
    goal: str
    model: str = CHAT  # Empty for the goal's own encoder, which runs in float32.
    source: str | Path = ""  # Empty for the goal's sample.
    changes: dict[str, str] = {}  # noqa: RUF012


SAMPLE_SIZE = {"data.max_rows": "80"}  # For the two goals whose own data is on the Hub.
JOBS = {
    "chat": Job("chat", CHAT, "instructions_252.jsonl", SAMPLE_SIZE),
    "classifier": Job("classifier", ""),
    "extraction": Job("extraction"),
    "tools": Job("tools", changes={"model.chat_template": "chatml"}),
    "text": Job("text"),
    "questions": Job("questions"),
    "search": Job("search", ""),
    "images": Job("images", "HuggingFaceTB/SmolVLM-256M-Instruct"),
    "speech": Job("speech", "openai/whisper-tiny"),
    "preferences": Job("preferences"),
    "maths": Job("maths", CHAT, "gsm8k_400.jsonl", SAMPLE_SIZE | {"generation.max_completion_length": "48"}),
    "large-chat": Job("chat", CHAT, "instructions_252.jsonl"),
    "large-classifier": Job("classifier", "", "bank77_few_train.csv", INTENTS),
    "large-extraction": Job("extraction", CHAT, "restaurants_train.jsonl"),
    "large-questions": Job("questions", CHAT, HANDBOOK / "handbook.md"),
    "large-search": Job("search", "", "commands_train.jsonl"),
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


def settings_of(job: Job, data: Path, bf16: bool) -> dict[str, str]:
    given = {"quantization.mode": "none"} | job.changes
    if job.source:
        given["data.source"] = str(data.resolve() / job.source)
    if job.model:
        given |= {"model.id": job.model} | (BF16 if bf16 else {})
    return given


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
    parser.add_argument("data", type=Path)
    parser.add_argument("words", nargs="*", help=f"jobs ({', '.join(JOBS)}), and key=value for the recipe")
    parser.add_argument("--bf16", action="store_true", help="for a CPU that is faster in bfloat16")
    options = parser.parse_intermixed_args()
    changes = dict(word.split("=", 1) for word in options.words if "=" in word)
    print(f"| Job | Build: command | Build: Python | Run | {' | '.join(STAGES)} |")
    for name in [word for word in options.words if "=" not in word] or JOBS:
        goal, given = JOBS[name].goal, settings_of(JOBS[name], options.data, options.bf16) | changes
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
        print(f"| {name} | {command:.1f} | {call:.2f} | {total:.0f} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
