"""Learning the facts of documents from questions and answers about them."""

from collections.abc import Sequence

from ..documents.pairs import describe_writers
from ..evaluate.evaluators import TextEvaluator
from ..evaluate.facts import FACT_RECALL, QuestionEvaluator
from ..evaluate.metric import LOSS, STOP_RATE, Metric, Outcome
from ..evaluate.significance import paired_test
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
        """The loss gives no advice: it goes by an answer's wording, and learning by heart overfits on purpose."""
        verdict, looked_up = (
            super().verdict(run, metrics, before, after),
            before.baselines.get("with_passage"),
        )
        if verdict.grade == "unknown":
            return verdict
        if looked_up and paired_test(FACT_RECALL, after, looked_up) < 0:
            advice = "Looking the passage up would serve you better than fine-tuning: set documents.learn to lookup."
            return verdict.advised("look_it_up", advice)
        if FACT_RECALL.compute(after) == 1:
            return verdict.advised("none", "It missed no fact, so try it on questions of your own.")
        advice = "To do better, give the facts that it misses more wordings in questions.csv, or take a larger writer."
        return verdict.advised("more_wordings", advice)

    def remarks(self) -> str:
        return describe_writers(self.train_rows)
