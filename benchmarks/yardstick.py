"""The defaults and the verdict on public tasks, judged on test rows that the notebook never sees.

python -m benchmarks.yardstick DATA RUNS [JOB ...] [--sweep RATExEPOCHS ...] [--bf16]

A job's notebook gets only the goal, the training file and any model. A second notebook, whose evaluation data is
the test file, then measures the saved adapter and the baselines, and trains each point of the sweep on all rows:
at those multiples of the planned rate and epochs, without validation. DATA holds the files, which
docs/contributing/measurements.md describes. Runs are kept in RUNS, and resume from there.
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from notebook_builder import Recipe, build
from notebook_builder.recipe.goals import with_goal

from .t4_kernel import t4_kernel
from .yardstick_scores import Samples, blanks, out_of_scope, slots

CHAT, T5 = "HuggingFaceTB/SmolLM2-135M-Instruct", "google/flan-t5-small"
INTENTS = {"data.prompt_column": "text", "data.response_column": "category"}
SWEEP = ("0.4x1", "2x2")
BF16 = {"hardware.gpu": "L4", "training.mixed_precision": "bf16"}  # Over twice as fast on a recent CPU.
GUESSES = ("commonest", "median", "before")


class Job(NamedTuple):
    goal: str
    train: str  # The test file has "test" in place of "train", unless it is named.
    model: str = ""
    more_scores: Callable[[Samples], dict[str, float]] = lambda _: {}
    test: str = ""
    columns: dict[str, str] = {}  # Where the page asks for them.  # noqa: RUF012


JOBS = {
    "noisy": Job("classifier", "noisy_train.csv"),
    "emotions": Job("classifier", "emotions_train.csv", more_scores=blanks),
    "bank77_few": Job("classifier", "bank77_few_train.csv", test="banking77_test.csv"),
    "clinc": Job("classifier", "clinc_train.csv", more_scores=out_of_scope),
    "digits": Job("images", "written_digits_train.zip", "facebook/dinov2-small"),
    "bank77_chat": Job("extraction", "bank77_few_train.csv", CHAT, columns=INTENTS),
    "weather": Job("extraction", "weather_train.csv", CHAT, slots),
    "scan": Job("extraction", "scan_train.csv", T5),
    "instructions": Job("extraction", "instructions_train.jsonl", CHAT),
    "trec": Job("classifier", "trec_train.csv"),
    "reviews": Job("classifier", "reviews_train.csv"),
    "sentiment": Job("classifier", "sentiment_train.csv"),
    # No default was chosen on these.
    "opinions": Job("classifier", "opinions_train.csv"),
    "similarity": Job("classifier", "similarity_train.csv"),
    "bookings": Job("extraction", "bookings_train.csv", CHAT, slots),
    "descriptions": Job("extraction", "descriptions_train.csv", T5),
    "inflections": Job("extraction", "inflections_train.csv", T5),
}
ON_TEST_ROWS = """
from pathlib import Path
from unittest.mock import patch

from peft import PeftModel
from lora_kit.evaluate.evaluators import TextEvaluator
from lora_kit.evaluate.metric import Outcome
from lora_kit.evaluate.losses import measure_loss
from lora_kit.evaluate.significance import paired_test

if METRICS[0].name == "loss":  # Long answers take long to write, and are not graded.
    task.outcome = task.first_outcome = lambda model, *_: measure_loss(model, task.eval_data, task.log_probs)
if {far_behind}:
    nothing = lambda *_, **__: Outcome(None, [], {{}})
    with patch.object(task, "first_outcome", nothing), patch.object(TextEvaluator, "measure_prompted", nothing):
        first = task.measure_before(model)
else:
    first = task.measure_before(model)
model = PeftModel.from_pretrained(model, adapter := Path({adapter!r}))
task.require_fit(model, adapter)
default = task.measure(model)
samples = [list(sample) for sample in default.samples]
for sample, answer in zip(samples, default.answers):
    if answer.note.startswith("Cut off"):  # In use, it is asked again with more room.
        sample[2] = kit.load(adapter, model)(sample[0])
if not hasattr(task, "tuning"):  # The sweep needs no baselines, but a classifier starts from one.
    task.measure_before = lambda model: first
"""
COMPARED = "[METRICS[0].compute({0}), paired_test(METRICS[0], default, {0})]"
BASELINES = (
    f"{{name: {COMPARED.format('side')} for name, side in dict(first.baselines, before=first).items()"
    " if len(side.values.get(METRICS[0].name, ())) == len(default.values[METRICS[0].name])}"
)


def is_contradicted(grade: str, leads: dict[str, int]) -> bool:
    """`leads` has 1, 0 or -1 for each baseline, by the paired test on the test rows."""
    worst, guess = min(leads.values()), leads[next(name for name in GUESSES if name in leads)]
    return {"good": worst < 1, "fair": worst < 0 or guess < 1, "poor": worst >= 0}.get(grade, False)


def run_job(job: Job, data: Path, folder: Path, sweep: list[str], bf16: bool) -> dict[str, object]:
    given = {"data.source": str(data / job.train)} | ({"model.id": job.model} if job.model else {})
    recipe = Recipe().override(with_goal(job.goal, given | job.columns)).override(BF16 if bf16 else {})
    with t4_kernel(folder / "default") as kernel:
        shown = kernel.run_all(build(recipe).save(kernel.folder / "run.ipynb")[0], "evaluate")
        (folder / "shown.txt").write_text(shown, encoding="utf-8")
        report, adapter, metric = kernel.value("[report, run.adapter.resolve(), METRICS[0].name]")
        result = {name: report[name] for name in ("steps", "added_steps", "ended_by", "verdict")}
        result |= {"cpu_seconds": round(kernel.value("__import__('time').process_time()"))}
        result |= {"held_out": report["after"][metric], "interval": report["intervals"][metric]}
    # An untrained model writes at length, so it is not asked again where it had under half the score.
    untrained = [report["before"][metric], report["baselines"].get("prompted", report["after"])[metric]]
    far_behind = metric != "loss" and max(untrained) < report["after"][metric] / 2
    test = data / (job.test or job.train.replace("train", "test"))
    fixed = {"data.eval_source": str(test), "training.eval_strategy": "no", "training.extra_minutes": 0}
    with t4_kernel(folder / "sweep") as kernel:
        kernel.run_all(build(recipe.override(fixed)).save(kernel.folder / "run.ipynb")[0], until="measure")
        kernel.execute(ON_TEST_ROWS.format(adapter=adapter, far_behind=far_behind))
        scores, samples = kernel.value("[{m.name: m.compute(default) for m in METRICS}, samples]")
        (folder / "answers.json").write_text(json.dumps(samples, indent=1))
        baselines = kernel.value(BASELINES)
        leads = {name: lead for name, (_, lead) in baselines.items()}
        result |= {"test": scores | job.more_scores(samples), "baselines": baselines}
        result |= {"contradicted": is_contradicted(report["verdict"]["grade"], leads)}
        rate, epochs = kernel.value("[TRAINING['learning_rate'], TRAINING['num_train_epochs']]")
        for point in sweep:
            of_rate, of_epochs = map(float, point.split("x"))
            kernel.execute(
                f"TRAINING.update(learning_rate={of_rate * rate}, num_train_epochs={of_epochs * epochs})"
            )
            kernel.run("train")
            kernel.execute("after = task.measure(model)")
            result[point] = kernel.value(COMPARED.format("after"))
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path)
    parser.add_argument("jobs", nargs="*", help=", ".join(JOBS))
    parser.add_argument("--sweep", nargs="*", default=SWEEP)
    parser.add_argument("--bf16", action="store_true", help="train in bfloat16, on a CPU that has it")
    options = parser.parse_args()
    for name in options.jobs or JOBS:
        result = run_job(JOBS[name], options.data.resolve(), options.runs / name, options.sweep, options.bf16)
        print(name, json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
