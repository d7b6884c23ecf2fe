"""The Document Q&A notebook on a handbook, then its saved model on questions that it never saw.

python -m benchmarks.lookup_quality RUN [key=value ...] [--until CELL]

The handbook and its questions are model-written. An answer is right if the model's own words, without the line that
names the source, hold the question's fact in one of its spellings. A question with no fact has no answer there.
The run is kept in RUN, and resumes from there.
"""

import argparse
import csv
import json
import re
from pathlib import Path
from statistics import fmean

from lora_kit.documents.reading import DECLINING
from notebook_builder import Recipe, build
from notebook_builder.recipe.goals import with_goal

from .t4_kernel import t4_kernel

HANDBOOK = Path(__file__).with_name("handbook")
MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"


def holds(text: str, fact: str) -> bool:
    """A number must stand whole: 14 is not in 140, nor in 14.5."""
    spellings = "|".join(re.escape(each) + r"(?![.,:]?\d)" * each[-1].isdigit() for each in fact.split("/"))
    return bool(re.search(rf"(?i)(?<![\w.,:])({spellings})", text))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--until", help="stop after this cell, such as questions or train")
    options = parser.parse_args()
    given = {"data.source": str(HANDBOOK / "handbook.md"), "model.id": MODEL}
    recipe = Recipe().override(with_goal("questions", given)).override(options.overrides)
    with (HANDBOOK / "questions.csv").open(encoding="utf-8", newline="") as file:
        questions, facts = zip(*list(csv.reader(file))[1:], strict=True)
    with t4_kernel(options.run) as kernel:
        shown = kernel.run_all(build(recipe).save(kernel.folder / "run.ipynb")[0], options.until)
        (options.run / f"shown-{options.until or 'all'}.txt").write_text(shown, encoding="utf-8")
        seconds = kernel.value("__import__('time').process_time()")
        print(f"The notebook took {seconds:.0f} CPU seconds.")
        if options.until:
            return
        report = kernel.value("report")
        answers = [text.partition("\n\nSource: ")[0] for text in kernel.value(f"answer({list(questions)!r})")]
        found = kernel.value(
            f"[' '.join(each.body for each in shown) for shown in answer.find({questions!r})]"
        )
    rows = list(zip(questions, facts, answers, found, strict=True))
    (options.run / "answers.json").write_text(json.dumps(rows, indent=1), encoding="utf-8")
    known = [(fact, answer, passages) for _, fact, answer, passages in rows if fact]
    result = {
        "facts": fmean(holds(answer, fact) for fact, answer, _ in known),
        "fact_in_passages": fmean(holds(passages, fact) for fact, _, passages in known),
        "wrongly_declined": fmean(bool(DECLINING.match(answer)) for _, answer, _ in known),
        "declined": fmean(bool(DECLINING.match(answer)) for _, fact, answer, _ in rows if not fact),
        "answer_words": fmean(len(answer.split()) for _, answer, _ in known),
    }
    print(json.dumps(result | {name: report[name] for name in ("passages", "way", "verdict")}))


if __name__ == "__main__":
    main()
