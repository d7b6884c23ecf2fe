"""Text to JSON with nothing tuned, by running the generated notebook and scoring its answers.csv.

python -m benchmarks.extraction DATA FOLDER TRAIN TEST [key=value ...]

TRAIN and TEST are files in DATA, CSV or JSON Lines, with the text first and a flat object second. It prints
the scores and seconds of the constrained answers, and of the same adapter's unconstrained ones. The run is
kept in FOLDER, and resumes from there.
"""

import argparse
import csv
import json
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from notebook_builder import Recipe, build
from tests.support.kernel import Kernel

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
UNCONSTRAINED = """
answer = kit.load(saved_adapter, model, grammar=None)
"""


def read_cases(path: Path) -> list[tuple[str, str]]:
    """Each text, and the JSON that is expected for it."""
    with path.open(encoding="utf-8", newline="") as file:
        records = list(csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file))
    pairs = (record.values() for record in records)
    return [(text, wanted if isinstance(wanted, str) else json.dumps(wanted)) for text, wanted in pairs]


def slots_of(answer: str) -> list[tuple[str, str]] | None:
    """A repeated key counts each time. None for what is no JSON object."""
    try:
        pairs = json.loads(answer, object_pairs_hook=tuple)
    except ValueError:
        return None
    return [(key, str(value)) for key, value in pairs] if isinstance(pairs, tuple) else None


def score(cases: Sequence[tuple[str, str]], answers: Sequence[str], keys: set[str]) -> dict[str, float]:
    counts = Counter[str]()
    for (text, expected), answer in zip(cases, answers, strict=True):
        wanted, given = Counter(slots_of(expected)), slots_of(answer) or []
        names = [key for key, _ in given]
        counts.update(
            rows=1,
            valid=slots_of(answer) is not None and len(keys.intersection(names)) == len(names),
            exact=wanted == Counter(given),
            wanted=wanted.total(),
            given=len(given),
            right=(wanted & Counter(given)).total(),
            not_in_text=sum(value not in text for _, value in given),
        )
    slot_f1 = 2 * counts["right"] / (counts["wanted"] + counts["given"])
    return {name: int(count) for name, count in counts.items()} | {"slot_f1": round(slot_f1, 4)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("data", "folder", "train", "test"):
        parser.add_argument(name, type=Path)
    parser.add_argument("overrides", nargs="*")
    options = parser.parse_args()
    train, test = options.data / options.train, options.data / options.test
    cases = read_cases(test)
    keys = {key for _, expected in read_cases(train) for key, _ in slots_of(expected) or []}
    files = {"model.id": MODEL, "data.source": str(train), "predict.source": str(test)}
    notebook = build(Recipe(goal="extraction").override(files).override(options.overrides))
    with Kernel(options.folder, cell_seconds=None) as kernel:
        kernel.run_all(notebook.save(options.folder / "run.ipynb")[0], until="load")
        print(json.dumps(kernel.value("report['after']")))
        folder = options.folder / kernel.value("folder")
        for decoding, change in {"constrained": "", "unconstrained": UNCONSTRAINED}.items():
            for journal in folder.glob(".answers-*"):  # Else the answers would be read from there.
                journal.unlink()
            kernel.execute(change)
            start = time.perf_counter()
            kernel.run("predict")
            seconds = round(time.perf_counter() - start, 1)
            with (folder / "answers.csv").open(encoding="utf-8-sig", newline="") as file:
                answers = [line["answer"] for line in csv.DictReader(file)]
            print(json.dumps({"decoding": decoding, **score(cases, answers, keys), "seconds": seconds}))


if __name__ == "__main__":
    main()
