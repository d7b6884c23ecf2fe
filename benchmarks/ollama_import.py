"""Score a finished run inside Ollama, beside the notebook's own score.

python -m benchmarks.ollama_import OUTPUT_DIR TEST.csv PROMPT_COLUMN ANSWER_COLUMN

Needs `ollama` on PATH or at $OLLAMA_BINARY. The server and its models are temporary.
"""

import argparse
import csv
import json
from pathlib import Path

from tests.support.ollama import find_ollama, serve_ollama


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output_dir", type=Path)
    parser.add_argument("test_csv", type=Path)
    parser.add_argument("prompt_column")
    parser.add_argument("answer_column")
    arguments = parser.parse_args()
    folder = arguments.output_dir / "ollama"
    if not (binary := find_ollama()):
        parser.error("Ollama was not found. Put it on PATH or set OLLAMA_BINARY.")
    if not (folder / "Modelfile").exists():
        parser.error(f"{folder} has no Modelfile. Run the notebook with output.ollama=true.")
    with arguments.test_csv.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    if not rows or not {arguments.prompt_column, arguments.answer_column} <= rows[0].keys():
        parser.error(f"{arguments.test_csv} has no rows with both of those columns.")
    notebook = json.loads((arguments.output_dir / "report.json").read_bytes())["after"]

    right = stopped = 0
    with serve_ollama(binary) as ollama:
        quantize = "" if any(folder.glob("*.gguf")) else " -q q8_0"
        ollama.run(f"ollama create tuned -f Modelfile{quantize}", folder)
        for row in rows:
            messages = [{"role": "user", "content": row[arguments.prompt_column]}]
            options = {"temperature": 0, "num_predict": 64}
            reply = ollama.ask("chat", model="tuned", messages=messages, think=False, options=options)
            right += reply["message"]["content"].strip() == row[arguments.answer_column].strip()
            stopped += reply["done_reason"] == "stop"
        print(f"Ollama {ollama.ask('version')['version']}, {len(rows)} rows")
    print(f"exact match: {right / len(rows)} in Ollama, {notebook['exact_match']} in the notebook")
    print(f"stop rate:   {stopped / len(rows)} in Ollama, {notebook['stop_rate']} in the notebook")


if __name__ == "__main__":
    main()
