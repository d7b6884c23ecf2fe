"""Setting a run beside an earlier one, on the held-out rows that they share."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pandas

from ..evaluate.metric import Answer, Metric, Outcome
from ..evaluate.significance import paired_test
from ..export.spreadsheets import write_csv
from ..io.earlier_run import Prediction, answers_by_prompt, prompt_key
from ..kinds.splitting import prompts_shown
from ..tasks.task import Task

COLUMNS = ["change", "prompt", "expected", "earlier_answer", "answer"]
HEADLINES = {
    "better": "Better than the earlier run",
    "worse": "Worse than the earlier run",
    "unclear": "The gap to the earlier run is unclear",
}
SHOWN = 5


class Comparison(NamedTuple):
    text: str
    summary: dict[str, object]  # For report.json.
    changes: list[list[str]]  # With COLUMNS: the rows that got worse, and those that got better.

    def write(self, folder: Path) -> None:
        write_csv(folder / "changes.csv", COLUMNS, self.changes)

    def table(self) -> pandas.DataFrame:
        table = pandas.DataFrame(self.changes, columns=["Change", "Prompt", "Expected", "Earlier run", "Now"])
        return table.groupby("Change").head(SHOWN).map("{:.500}".format)


def compare_runs(
    task: Task, metrics: Sequence[Metric], after: Outcome, earlier: Sequence[Prediction]
) -> Comparison:
    """Both are graded by today's answers, so a corrected label counts for both."""
    answered = answers_by_prompt(earlier)
    keys = [prompt_key(prompt) for prompt, _, _ in after.samples[: len(after.answers)]]
    if not (shared := [at for at, key in enumerate(keys) if key in answered]):
        text = "It shares no held-out row with the earlier run, so the two are not compared."
        return Comparison(text, {"rows": 0}, [])
    # After the held-out rows' answers come those of any cross-validation.
    held_out = task.eval_rows
    folded = (
        {key: row for row in task.train_rows for key in prompts_shown(row)}
        if len(keys) > len(held_out)
        else {}
    )
    rows = [held_out[at] if at < len(held_out) else folded[keys[at]] for at in shared]
    now = task.grade(rows, [after.answers[at] for at in shared])
    try:
        then = task.grade(rows, [Answer(answered[keys[at]]) for at in shared])
    except ValueError:  # Such as labels, where this run learns numbers.
        return Comparison(
            "The earlier run gave another kind of answer, so the two are not compared.", {"rows": 0}, []
        )
    graded = (
        each
        for each in metrics
        if {len(side.values.get(each.name, ())) for side in (now, then)} == {len(rows)}
    )
    if not (metric := next(graded, None)):
        return Comparison("No metric grades each answer, so the runs are not compared.", {"rows": 0}, [])
    sign = 1 if metric.higher_is_better else -1
    gains = [
        sign * (new - old) for new, old in zip(now.values[metric.name], then.values[metric.name], strict=True)
    ]
    changes = [
        ["better" if gains[at] > 0 else "worse", *then.samples[at], now.samples[at][2]]
        for at in sorted(range(len(rows)), key=lambda at: (gains[at] > 0, -abs(gains[at])))
        if gains[at]
    ]
    better, worse = sum(gain > 0 for gain in gains), sum(gain < 0 for gain in gains)
    result = {1: "better", -1: "worse", 0: "unclear"}[paired_test(metric, now, then)]
    scores = {"now": metric.compute(now), "earlier": metric.compute(then)}
    ours, theirs = (format(score, metric.style) for score in scores.values())
    text = (
        f"{HEADLINES[result]}. {metric.label}: {ours} against {theirs}, on the {len(rows):,} held-out rows that "
        f"they share. {better:,} got better and {worse:,} worse."
    )
    summary: dict[str, object] = {
        "result": result,
        "metric": metric.name,
        **scores,
        "rows": len(rows),
        "better": better,
        "worse": worse,
    }
    return Comparison(text, summary, changes)
