"""Learning to answer from the passages that a search finds, and choosing the best way to answer."""

import json
import random
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import pandas
import torch
from peft import PeftModel
from transformers import PreTrainedModel

from ..documents.reading import DECLINING, holds_answer, teaching_rows
from ..evaluate.facts import FACT_RECALL, MIN_ANSWER_TOKENS
from ..evaluate.metric import Metric, Outcome, averaged
from ..evaluate.predictions import worst_mistakes
from ..evaluate.significance import paired_test
from ..evaluate.verdict import Verdict, give_verdict
from ..infer.config import PredictorConfig
from ..infer.indexed import SETTINGS
from ..infer.lookup import LookupPredictor
from ..infer.responders import question_of
from ..io.answer_kinds import last_answer
from ..io.types import Row
from ..kinds.holding_out import MIN_VERDICT_ROWS
from ..runtime.preflight import Environment
from ..search.index import Index
from ..search.passages import Passage, collect_passages, passage_of
from ..search.reranking import CANDIDATES, Retriever, near_best, pinned
from ..search.settings import STEPS_FOR_READING
from ..tokens.encoders import Encoder
from ..tokens.sequences import encode_rows
from ..train.brief_runs import Weights, copy_weights, restore_weights
from ..train.files import write_json
from ..train.runs import Run
from .questions import QuestionTask

PASSAGE_FOUND = averaged("passage_found", "Passage found")
DECLINED = averaged("declined", "Declined, without the passage")
SIMILAR_PASSAGES = 5
DECLINING_TOKENS = 12
WAYS = {
    "tuned": "fine-tuned, with the passages that it finds",
    "untuned": "as it came, with the passages that it finds",
    "from_memory": "as it came, from memory",
}


class LookupTask(QuestionTask):
    """Questions about `documents`, asked with right and distracting passages. It is measured with a real search."""

    predictor_class = LookupPredictor

    def __init__(
        self,
        env: Environment,
        encoder: Encoder,
        train_rows: list[Row],
        eval_rows: list[Row],
        documents: Sequence[Row],
        embedder: str,
        reranker: str,
        seed: int = 0,
    ) -> None:
        super().__init__(env, encoder, train_rows, eval_rows, "facts")
        self.passages, self.search_models = collect_passages(documents, ()), (embedder, reranker)
        self.index = Index()
        # BM25 chooses the distractors, so that every machine trains on the same rows.
        by_words = Index()
        by_words.passages = self.passages
        by_text, chance = {passage.text: passage for passage in self.passages}, random.Random(seed)

        def with_context(rows: list[Row]) -> list[Row]:
            taught: list[Row] = []
            for row in (row for row in rows if "source_text" in row):
                scores = by_words.word_scores([question_of(row)])[0]
                best = scores.sort(descending=True, stable=True).indices[:SIMILAR_PASSAGES].tolist()
                right = by_text.get(row["source_text"], passage_of(row))
                taught += teaching_rows(row, right, [self.passages[at] for at in best], chance)
            return taught

        self.train_data = encode_rows(with_context(train_rows), encoder)
        self.eval_data = encode_rows(with_context(eval_rows), encoder)
        self.start: Weights = {}
        self.before = Outcome(None, [], {})

    def choose_metrics(self) -> list[Metric]:
        return [FACT_RECALL, PASSAGE_FOUND, DECLINED]

    def steps_needed(self) -> dict[str, int]:
        return dict(STEPS_FOR_READING)

    # Searching.

    @cached_property
    def retriever(self) -> Retriever:
        embedder, reranker = map(pinned, self.search_models)
        retriever = Retriever({"embedder": embedder, "reranker": reranker, "floor": None}, self.env.device)
        self.index.add(retriever.embedder, self.passages)
        retriever.fit_floor(self.index, list(map(question_of, self.train_rows)))
        return retriever

    def predictor(self, model: PreTrainedModel) -> LookupPredictor:
        predictor = LookupPredictor(model, self.predictor_config(model), self.encoder)
        with torch.autocast(self.env.device, enabled=False):  # The first use makes the index.
            predictor.retriever, predictor.index = self.retriever, self.index
        return predictor

    def find_without_answer(self, predictor: LookupPredictor) -> list[list[Passage]]:
        """What the held-out questions find where no passage answers them."""
        found, questions = [], list(map(question_of, self.eval_rows))
        nearest = predictor.nearest(questions, CANDIDATES)
        for row, question, hits in zip(self.eval_rows, questions, nearest, strict=True):
            others = [hit for hit in hits if not answers_row(hit.passage, row)]
            found.append(near_best(self.retriever.rerank(question, others)) if others else [])
        return found

    # Measuring.

    def outcome(self, model: PreTrainedModel, before: Outcome | None) -> Outcome:
        if not (rows := self.eval_rows):
            return Outcome(None, [], {})
        predictor, evaluator = self.predictor(model), self.evaluator()
        found, cap = predictor.find(list(map(question_of, rows))), evaluator.cap(predictor, rows)
        graded = evaluator.outcome(rows, predictor.read(rows, found, cap))
        # The opening of an answer tells whether it declines.
        unanswerable = predictor.read(rows, self.find_without_answer(predictor), DECLINING_TOKENS)
        both = zip(rows, found, strict=True)
        values = {
            PASSAGE_FOUND.name: [float(any(answers_row(each, row) for each in shown)) for row, shown in both],
            DECLINED.name: [float(bool(DECLINING.match(answer.text))) for answer in unanswerable],
        }
        return graded._replace(values=graded.values | values)

    def baselines(self, model: PreTrainedModel) -> dict[str, Outcome]:
        if not self.eval_rows:
            return {}
        predictor, evaluator = self.predictor(model), self.evaluator()
        predictor.looks_up = False
        return {"from_memory": evaluator.outcome(self.eval_rows, evaluator.answer(predictor, self.eval_rows))}

    def measured_with(self) -> object:
        return self.passages, self.search_models

    def remember_start(self, model: PeftModel, before: Outcome) -> None:
        """So that the adapter can go back to what it was, should the model read better without the training."""
        self.start, self.before = copy_weights(model), before

    def finish(self, model: PeftModel) -> None:
        """Written questions favour the model that was trained on their like, so it must win clearly."""
        self.way, self.tuned = "untuned", {}
        if self.eval_rows:
            tuned, untuned = self.measure(model), self.before
            self.tuned = {metric.name: metric.compute(tuned) for metric in self.choose_metrics()}
            self.way, best = (
                ("tuned", tuned) if paired_test(FACT_RECALL, tuned, untuned) > 0 else ("untuned", untuned)
            )
            if paired_test(FACT_RECALL, untuned.baselines["from_memory"], best) > 0:
                self.way = "from_memory"
        if self.way != "tuned":
            restore_weights(model, self.start)

    def saved_choice(self) -> tuple[str, dict[str, float]]:
        """The way to answer that was saved, and the fine-tuned model's scores."""
        saved = json.loads((self.env.folder / "adapter" / SETTINGS).read_bytes())
        return saved["way"], saved["tuned"]

    def verdict(self, run: Run, metrics: Sequence[Metric], before: Outcome, after: Outcome) -> Verdict:
        if not after.samples:
            return give_verdict(run, metrics, before, after)
        (way, tuned), memory = self.saved_choice(), before.baselines["from_memory"]
        facts = {"tuned": tuned[FACT_RECALL.name], "untuned": before.mean(FACT_RECALL.name)}
        facts["from_memory"] = memory.mean(FACT_RECALL.name)
        others = ", and ".join(f"{facts[other]:.0%} {WAYS[other]}" for other in WAYS if other != way)
        undone = "" if way == "tuned" else "Fine-tuning showed no clear gain, so it was undone. "
        result = (
            f"{undone}You get the model {WAYS[way]}. {FACT_RECALL.label}: {facts[way]:.0%} on "
            f"{len(after.samples):,} held-out questions, against {others}. With their passages taken away, it "
            f"declines {DECLINED.compute(after):.0%} of them."
        )
        if len(after.samples) < MIN_VERDICT_ROWS:
            return Verdict(
                "unknown", result, "few_rows", "These are too few to tell, so try questions of your own."
            )
        grade = (
            "unclear" if paired_test(FACT_RECALL, after, memory) < 1 else "good" if way == "tuned" else "fair"
        )
        return Verdict(grade, result, *advise(after))

    def report_details(self, after: Outcome) -> dict[str, object]:
        way, tuned = self.saved_choice()
        return {"passages": len(self.passages), "way": way, "tuned": tuned}

    def tables(self, metrics: Sequence[Metric], before: Outcome, after: Outcome) -> list[pandas.DataFrame]:
        return [worst_mistakes(metrics, after)] if after.samples else []

    # Saving and using.

    def predictor_config(self, model: PreTrainedModel) -> PredictorConfig:
        config = super().predictor_config(model)
        config.max_new_tokens = max(config.max_new_tokens, MIN_ANSWER_TOKENS)
        return config

    def save(self, model: PeftModel, adapter: Path) -> None:
        super().save(model, adapter)
        write_json(
            adapter / SETTINGS, {"retriever": self.retriever.settings, "way": self.way, "tuned": self.tuned}
        )

    def export_limits(self) -> list[str]:
        return ["look anything up, and the model has not learned the documents"]


def answers_row(passage: Passage, row: Row) -> bool:
    """A question that names no passage is answered by any that has its answer's words."""
    if "source_text" in row:
        return passage.text == row["source_text"] or row.get("source_sentence", "\0") in " ".join(
            passage.text.split()
        )
    return holds_answer(passage, question_of(row), last_answer(row))


def advise(after: Outcome) -> tuple[str, str]:
    """The cause and the advice, for the weakest part."""
    if (PASSAGE_FOUND.compute(after) or 0) < 0.85:
        return "passages_missed", "The search misses many passages: add headings that name their subjects."
    if (DECLINED.compute(after) or 0) < 0.5:
        return "seldom_declines", "So check the sources that it names, or take a larger model."
    return "none", "Written questions are easier than people's, so try some of your own."
