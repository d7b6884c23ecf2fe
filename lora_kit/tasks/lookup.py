"""Learning to answer from the passages that a search finds, and choosing the best way to answer."""

import json
import random
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from statistics import fmean

import pandas
import torch
from peft import PeftModel
from transformers import PreTrainedModel, Trainer

from ..documents.reading import DECLINING, holds_answer, teaching_rows
from ..evaluate.facts import FACT_RECALL, MIN_ANSWER_TOKENS
from ..evaluate.metric import Metric, Outcome, averaged
from ..evaluate.predictions import worst_mistakes
from ..evaluate.significance import paired_test
from ..evaluate.verdict import Verdict, give_verdict
from ..infer.config import PredictorConfig
from ..infer.indexed import SETTINGS
from ..infer.lookup import LookupPredictor
from ..io.answer_kinds import last_answer, question_of
from ..io.types import Row
from ..kinds.holding_out import MIN_VERDICT_ROWS
from ..runtime.preflight import Environment
from ..search.index import Index
from ..search.passages import Passage, collect_passages, passage_of
from ..search.reranking import CANDIDATES, Found, Retriever, near_best, pinned
from ..search.settings import STEPS_FOR_READING
from ..tokens.encoders import Encoder
from ..tokens.sequences import encode_rows
from ..train.brief_runs import copy_weights, restore_weights
from ..train.files import write_json
from ..train.output_folder import INDEX
from ..train.runs import Run
from .questions import QuestionTask
from .task import Measured

PASSAGE_FOUND = averaged("passage_found", "Passage found")
DECLINED = averaged("declined", "Declined, without the passage")
SIMILAR_PASSAGES = 5
WAYS = {
    "tuned": "fine-tuned",
    "untuned": "as it came",
    "checked": "as it came, with its answers checked against the passages",
    "from_memory": "from memory, with no passage",
}
DECLINING_WEIGHT = 0.25  # Beside the facts: most questions have an answer.
MIN_GAIN = 0.05  # The check goes by words and refuses some right answers, so it must gain more than this.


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
        self.found: list[Found] = []
        self.tuned_scores: dict[str, float | None] = {}
        self.way = "untuned"

    def choose_metrics(self) -> list[Metric]:
        return [FACT_RECALL, PASSAGE_FOUND, DECLINED]

    def steps_needed(self) -> dict[str, int]:
        return dict(STEPS_FOR_READING)

    # Searching.

    @cached_property
    def retriever(self) -> Retriever:
        embedder, reranker = map(pinned, self.search_models)
        retriever = Retriever({"embedder": embedder, "reranker": reranker, "floor": None}, self.env.device)
        self.index = Index(retriever.name)
        self.index.add(retriever.embedder, self.passages)
        retriever.fit_floor(self.index, list(map(question_of, self.train_rows)))
        return retriever

    def predictor(self, model: PreTrainedModel) -> LookupPredictor:
        predictor = LookupPredictor(model, self.predictor_config(model), self.encoder)
        with torch.autocast(self.env.device, enabled=False):  # The first use makes the index.
            predictor.retriever, predictor.index = self.retriever, self.index
        return predictor

    def searches(self, predictor: LookupPredictor) -> list[Found]:
        """What each held-out question finds, and then what each would find if no passage answered it."""
        if not self.found:
            questions = list(map(question_of, self.eval_rows))
            nearest = list(predictor.nearest(questions, CANDIDATES))
            both = zip(self.eval_rows, nearest, strict=True)
            others = [[hit for hit in hits if not answers_row(hit.passage, row)] for row, hits in both]
            self.found = list(map(near_best, self.retriever.rerank(2 * questions, nearest + others)))
        return self.found

    # Measuring.

    def first_outcome(self, model: PreTrainedModel) -> Outcome:
        return self.answer_held_out(model, "untuned")

    def outcome(self, model: PreTrainedModel, before: Outcome | None) -> Outcome:
        return self.answer_held_out(model, self.way)

    def baselines(self, model: PreTrainedModel) -> dict[str, Outcome]:
        return {way: self.answer_held_out(model, way) for way in ("checked", "from_memory") if self.eval_rows}

    def answer_held_out(self, model: PreTrainedModel, way: str) -> Outcome:
        if not (rows := self.eval_rows):
            return Outcome(None, [], {})
        predictor, evaluator = self.predictor(model), self.evaluator()
        predictor.way, cap = way, evaluator.cap(predictor, rows)
        if way == "from_memory":
            return evaluator.outcome(rows, predictor.predict(rows, cap))
        answers = predictor.read(2 * rows, found := self.searches(predictor), cap)
        graded, unanswerable = evaluator.outcome(rows, answers[: len(rows)]), answers[len(rows) :]
        both = zip(rows, found[: len(rows)], strict=True)
        values = {
            PASSAGE_FOUND.name: [float(any(answers_row(each, row) for each in shown)) for row, shown in both],
            DECLINED.name: [float(bool(DECLINING.match(answer.text))) for answer in unanswerable],
        }
        return graded._replace(values=graded.values | values)

    def measured_with(self) -> object:
        return self.passages, self.search_models

    def prepare_trainer(self, trainer: Trainer) -> None:
        if (saved := self.env.folder / "adapter" / SETTINGS).exists():  # The run is finished already.
            settings = json.loads(saved.read_bytes())
            self.way, self.tuned_scores = settings["way"], settings["tuned"]

    def finish(self, model: PeftModel) -> None:
        self.way, self.tuned_scores, self.finished = "tuned", {}, None
        sides = {"tuned": (tuned := self.measure(model))}
        if self.eval_rows:
            self.tuned_scores = {metric.name: metric.compute(tuned) for metric in self.choose_metrics()}
        if self.untrained:
            weights, before = self.untrained
            sides |= {"untuned": before._replace(baselines={}), **before.baselines}
            self.way = choose_way(sides) if self.eval_rows else "checked"
            if self.way != "tuned":
                restore_weights(model, weights)
        self.finished = Measured(copy_weights(model), sides.get(self.way, tuned))

    def verdict(self, run: Run, metrics: Sequence[Metric], before: Outcome, after: Outcome) -> Verdict:
        if not after.samples:
            return give_verdict(run, metrics, before, after)
        sides = {"untuned": before, **before.baselines, self.way: after}
        facts = {"tuned": self.tuned_scores[FACT_RECALL.name]} | {
            way: FACT_RECALL.compute(side) for way, side in sides.items()
        }
        others = "; ".join(f"{facts[way]:.0%} {WAYS[way]}" for way in WAYS if way != self.way)
        result = "" if self.way == "tuned" else "Fine-tuning showed no clear gain, so it was undone. "
        result += (
            f"You get the model {WAYS[self.way]}. {FACT_RECALL.label}: {facts[self.way]:.0%} on "
            f"the {len(after.samples):,} held-out questions that chose it, against {others}."
        )
        if (declined := DECLINED.compute(after)) is not None:
            result += f" With their passages taken away, it declines {declined:.0%} of them."
        if len(after.samples) < MIN_VERDICT_ROWS:
            return Verdict(
                "unknown", result, "few_rows", "These are too few to tell, so try some of your own."
            )
        if paired_test(FACT_RECALL, after, before.baselines["from_memory"]) < 1:
            return Verdict(
                "unclear", result, "no_clear_gain", "Looking up shows no clear gain. Read questions.csv."
            )
        return Verdict("good" if self.way == "tuned" else "fair", result, *advise(after))

    def report_details(self, after: Outcome) -> dict[str, object]:
        return {"passages": len(self.passages), "way": self.way, "tuned": self.tuned_scores}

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
            adapter / SETTINGS,
            {"retriever": self.retriever.settings, "way": self.way, "tuned": self.tuned_scores},
        )
        if not (path := self.env.folder / INDEX).exists():  # One that is there may hold added documents.
            self.index.save(path)  # Loading then need not embed the passages again.

    def export_limits(self) -> list[str]:
        return ["look anything up, and the model has not learned the documents"]


def choose_way(sides: Mapping[str, Outcome]) -> str:
    """Written questions favour the model that was trained on their like, so that one must win clearly."""

    def merit(way: str) -> float:
        return fmean(sides[way].values[FACT_RECALL.name]) + DECLINING_WEIGHT * fmean(
            sides[way].values[DECLINED.name]
        )

    best = "checked" if merit("checked") > merit("untuned") + MIN_GAIN else "untuned"
    for way in ("tuned", "from_memory"):
        if paired_test(FACT_RECALL, sides[way], sides[best]) > 0:
            best = way
    return best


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
