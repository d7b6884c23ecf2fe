"""Learning the facts of documents from questions and answers about them."""

from collections.abc import Sequence

from ..evaluate.evaluators import TextEvaluator
from ..evaluate.facts import FACT_RECALL, QuestionEvaluator, judge_facts
from ..evaluate.metric import LOSS, STOP_RATE, Metric, Outcome
from ..evaluate.verdict import Verdict
from ..train.runs import Run
from ..train.schedule import steps_for_facts
from .supervised import SupervisedTask


class QuestionTask(SupervisedTask):
    """Questions about documents. An answer is graded by its facts, and set beside looking the passage up."""

    def choose_metrics(self) -> list[Metric]:
        return [FACT_RECALL, LOSS, STOP_RATE]

    def steps_needed(self) -> dict[str, int]:
        return steps_for_facts(len(self.train_rows))

    def evaluator(self) -> TextEvaluator:
        return QuestionEvaluator(self.encoder, self.train_rows, self.max_length)

    def verdict(self, run: Run, metrics: Sequence[Metric], before: Outcome, after: Outcome) -> Verdict:
        run.end_curve(after.loss)
        return judge_facts(before, after)

    def remarks(self) -> str:
        written = {
            row["written_by"].removeprefix("model: ") for row in self.train_rows if "written_by" in row
        }
        if not (writers := ", ".join(sorted(written))):
            return ""
        return (
            f"It was trained on model-written questions and answers, by `{writers}`. They may hold mistakes."
        )
