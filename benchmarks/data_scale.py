"""Time and memory of `lora-notebook check` as a file grows: python -m benchmarks.data_scale [ROWS ...]"""

import csv
import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WORDS = "the a parcel invoice account arrived late please send 2024 café order number refund why when".split()  # noqa: SIM905


def made_up_rows(count: int) -> Iterator[tuple[str, str]]:
    generator = random.Random(0)
    for number in range(count):
        prompt, response = (
            " ".join(generator.choices(WORDS, k=generator.randrange(5, most))) for most in (40, 90)
        )
        yield f"{number}: {prompt}?", response


def write_file(path: Path, count: int) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            csv.writer(file).writerows([("prompt", "response"), *made_up_rows(count)])
        else:
            file.writelines(json.dumps({"prompt": p, "response": r}) + "\n" for p, r in made_up_rows(count))


def check(path: Path) -> tuple[float, float]:
    """Seconds of CPU time, and peak memory in MiB."""
    command = [sys.executable, "-m", "notebook_builder", "check", f"model.id={MODEL}", f"data.source={path}"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    shown = process.stdout.read() if process.stdout else ""
    _, status, usage = os.wait4(process.pid, 0)
    if status or "Lengths" not in shown:
        raise RuntimeError(f"The check failed, or ran without the tokenizer:\n{shown}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    print("| File | Rows | MB | CPU seconds | Peak MiB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        write_file(Path(folder, "warm.csv"), 30)
        check(Path(folder, "warm.csv"))  # Fetches the tokenizer.
        for path in (Path(folder, "rows.csv"), Path(folder, "rows.jsonl")):
            for count in map(int, sys.argv[1:] or (100_000, 1_000_000)):
                write_file(path, count)
                seconds, memory = check(path)
                size = path.stat().st_size / 1e6
                print(
                    f"| {path.suffix} | {count:,} | {size:.0f} | {seconds:.1f} | {memory:,.0f} |", flush=True
                )


if __name__ == "__main__":
    main()
