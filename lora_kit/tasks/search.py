"""Training an embedding model to find the passage that answers a query."""

import json
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pandas
import torch
from datasets import Dataset
from peft import PeftModel
from sentence_transformers import SentenceTransformer
from transformers import AutoConfig, PreTrainedModel, PreTrainedTokenizerBase, Trainer

from ..documents.pairs import describe_writers, key_words
from ..evaluate.metric import Metric, Outcome
from ..evaluate.predictions import worst_mistakes
from ..evaluate.retrieval import NDCG, RANKS, RECALL_AT_1, RECALL_AT_5, grade_searches
from ..evaluate.significance import paired_test
from ..evaluate.verdict import Verdict
from ..export.classifier_export import merge_in_memory
from ..infer.config import PredictorConfig
from ..infer.indexed import SETTINGS
from ..infer.search import SearchPredictor
from ..io.types import Row
from ..runtime.preflight import Environment
from ..search import passages as corpus
from ..search.embedders import embed_texts, room_for_text, split_text, wrap_model
from ..search.index import Index
from ..search.negatives import mine_negatives
from ..search.settings import PIECE_TOKENS, steps_for_search
from ..tokens.replanning import read_context
from ..train.brief_runs import copy_weights, restore_weights
from ..train.callbacks import RecordProgress
from ..train.files import atomic_write, write_json
from ..train.models import evaluating
from ..train.runs import Run
from ..train.training import callbacks_of
from .task import Measured, Settings, Task

MAX_NEGATIVES = 4  # For each query. Of more, the hardest are taken.
BM25_WEIGHTS = (0.25, 0.5, 0.75)


class Pair(NamedTuple):
    query: str
    passage: int  # Its place in `passages`.


class SearchTask(Task[Pair]):
    """Queries with their passages. `documents` are more rows to search among.

    Each query is set against its rows' wrong passages, or against `mined` ones that the model finds close.
    """

    predictor_class = SearchPredictor
    pipeline_tag = "sentence-similarity"
    has_pipeline = False
    metrics = (NDCG, RECALL_AT_1, RECALL_AT_5)

    def __init__(
        self,
        env: Environment,
        tokenizer: PreTrainedTokenizerBase,
        train_rows: list[Row],
        eval_rows: list[Row],
        documents: Sequence[Row] = (),
        mined: int = 1,
    ) -> None:
        super().__init__(env, tokenizer, train_rows, eval_rows)
        self.passages = corpus.collect_passages(documents, [*train_rows, *eval_rows])
        if len(self.passages) < corpus.MIN_PASSAGES:
            raise RuntimeError(corpus.describe_few_passages(len(self.passages)))
        if len(self.passages) <= corpus.FEW_PASSAGES:
            print("⚠️", corpus.describe_few_passages(len(self.passages)))
        self.places = {passage.text: place for place, passage in enumerate(self.passages)}
        passing = corpus.passing_score([*train_rows, *eval_rows])
        self.trained = corpus.judge_queries(train_rows, passing)
        self.held_out = corpus.judge_queries(eval_rows, passing)
        if not self.trained:
            raise RuntimeError(
                "No training row scores in the upper half of the range, so none is a right passage."
            )
        self.train_data, self.eval_data = (
            [Pair(query, self.places[text]) for query, judged in side.items() for text in judged.right]
            for side in (self.trained, self.held_out)
        )
        self.query_numbers = {query: at for at, query in enumerate(self.trained | self.held_out)}
        self.answers = {(self.query_numbers[query], at) for query, at in self.train_data + self.eval_data}
        self.negative_count = min(
            MAX_NEGATIVES, max(mined, *(len(each.wrong) for each in self.trained.values()))
        )
        self.negatives: dict[str, list[int]] = {}  # By query, once the model has chosen them.
        self.bm25_weight, self.undone = 0.0, False

    # Tokens.

    def tokens_in(self, text: str) -> int:
        return len(self.tokenizer(text, verbose=False)["input_ids"])

    def length_of(self, item: Pair) -> int:
        limit = self.training["max_length"]
        longer = max(self.tokens_in(item.query), self.tokens_in(self.passages[item.passage].searched_text))
        return min(longer, limit if isinstance(limit, int) else PIECE_TOKENS)

    def steps_needed(self) -> dict[str, int]:
        return steps_for_search(len(self.train_data))

    def cut(self, items: list[Pair], name: str) -> list[Pair]:
        texts = {self.passages[item.passage].searched_text for item in items}
        if long := [text for text in texts if self.tokens_in(text) > self.limit]:
            print(
                f"{name}: {len(long):,} passages have over {self.limit} tokens, such as {min(long)[:60]!r}. "
                "They are split: a query is trained on its closest piece, and searches them all."
            )
        if long := [item.query for item in items if self.tokens_in(item.query) > self.limit]:
            print(
                f"⚠️ {name}: {len(long):,} queries are cut at {self.limit} tokens, such as {long[0][:60]!r}."
            )
        return items

    def show(self, item: Pair) -> None:
        print(f"{item.query}\n\033[32m{self.passages[item.passage].text}\033[0m")

    # Training.

    def resolve_auto(self, training: Settings) -> dict[str, object]:
        """With cached gradients, the batches of a step become one, and are still computed one at a time."""
        values = super().resolve_auto(training)
        self.mini_batch_size = int(str(values["per_device_train_batch_size"]))
        step = self.mini_batch_size * int(str(values["gradient_accumulation_steps"]))
        return values | {"per_device_train_batch_size": step, "gradient_accumulation_steps": 1}

    @property
    def reading_limit(self) -> int:
        """Passages that are added later may be longer than any that was trained on."""
        return min(read_context(self.env.model_id, self.env.revision), max(self.max_length, PIECE_TOKENS))

    def embedder(self, model: PreTrainedModel) -> SentenceTransformer:
        """A SentenceTransformer around the model, with its own pooling and prefixes."""
        embedder = wrap_model(model, self.env.model_id, self.env.revision, self.reading_limit)
        embedder.max_seq_length = min(
            self.reading_limit, self.max_length + self.tokens_in(embedder.prompts["query"])
        )
        self.prefixes, self.room = embedder.prompts, room_for_text(embedder, "document")
        return embedder

    def piece_for(self, query: str, place: int) -> str:
        """Of a long passage, the piece that shares most words with the query."""
        pieces, words = (
            split_text(self.tokenizer, self.passages[place].searched_text, self.room),
            key_words(query),
        )
        return max(pieces, key=lambda piece: len(words & key_words(piece)))

    def dataset(self, items: list[Pair]) -> Dataset:
        rows = []
        for query, place in items:
            places = [place, *self.negatives.get(query, ())]
            row: dict[str, object] = {"query": self.prefixes["query"] + query}
            for at, each in enumerate(places):
                row[f"negative_{at}" if at else "passage"] = self.prefixes["document"] + self.piece_for(
                    query, each
                )
            rows.append(row | {"label": [self.query_numbers[query], *places]})
        return Dataset.from_list(rows)

    def identity(self) -> tuple[object, ...]:
        """Mined negatives differ a little between GPUs, so they are no part of it."""
        return self.negative_count, [judged.wrong for judged in self.trained.values()], self.passages

    def prepare_trainer(self, trainer: Trainer) -> None:
        embedder, model = trainer.loss.model, trainer.model
        [progress] = callbacks_of(trainer, RecordProgress)
        embedder.register_forward_pre_hook(lambda _, batch: progress.count_tokens(model, None, batch[0]))
        if progress.run.resume_point == progress.run.adapter:
            settings = json.loads((progress.run.adapter / SETTINGS).read_bytes())
            self.bm25_weight, self.undone = settings["bm25_weight"], settings["undone"]
            return
        self.bm25_weight, self.undone = 0, False
        if self.negative_count:
            with evaluating(model, self.env.dtype):
                self.choose_negatives(embedder)
            trainer.train_dataset = self.dataset(self.train_data)

    def choose_negatives(self, embedder: SentenceTransformer) -> None:
        """Among the training rows' passages. Any other would only ever be pushed away."""
        texts = list(
            dict.fromkeys(text for each in self.trained.values() for text in each.right + each.wrong)
        )
        own, queries = {text: at for at, text in enumerate(texts)}, self.trained | self.held_out
        index = Index()
        index.add(embedder, (self.passages[self.places[text]] for text in texts))
        right = [[own[text] for text in each.right if text in own] for each in queries.values()]
        wrong = [[own[text] for text in each.wrong if text in own] for each in queries.values()]
        vectors = embed_texts(embedder, list(queries), "query")
        mined = mine_negatives(index, vectors, right, wrong, min(self.negative_count, len(texts)))
        self.negatives = {
            query: [self.places[texts[at]] for at in found]
            for query, found in zip(queries, mined, strict=True)
        }

    def worst_batch(self, trainer: Trainer, size: int) -> torch.Tensor:
        longest = self.dataset([self.train_data[self.lengths.index(max(self.lengths))]])[0]
        # Copies with the same numbers would be embedded only once.
        rows = [longest | {"label": [at] * len(longest["label"])} for at in range(size)]
        return trainer.compute_loss(trainer.model, trainer._prepare_inputs(trainer.data_collator(rows)))

    def finish(self, model: PeftModel) -> None:
        """Training is undone if the held-out queries clearly lose by it, and BM25 is mixed in if they clearly gain."""
        plain, *mixed = self.searches(model, (0, *BM25_WEIGHTS))
        if self.untrained and self.held_out and paired_test(NDCG, plain, self.untrained.outcome) < 0:
            self.undone = True
            restore_weights(model, self.untrained.weights)
            plain, *mixed = self.searches(model, (0, *BM25_WEIGHTS))
        gains = {
            weight: outcome.mean(NDCG.name) or 0
            for weight, outcome in zip(BM25_WEIGHTS, mixed, strict=True)
            if self.held_out and paired_test(NDCG, outcome, plain) > 0
        }
        self.bm25_weight = max(gains, key=gains.__getitem__, default=0)
        chosen = mixed[BM25_WEIGHTS.index(self.bm25_weight)] if gains else plain
        self.finished = Measured(copy_weights(model), chosen)

    def last_pass_data(
        self, model: PeftModel, held_out: list[Pair], validation: list[Pair]
    ) -> tuple[list[Pair], list[Pair]]:
        return [] if self.undone else held_out, self.train_data

    def finish_again(self, model: PeftModel) -> None:
        """The weight of BM25 stays."""

    # Measuring.

    def searches(self, model: PreTrainedModel, bm25_weights: Sequence[float]) -> list[Outcome]:
        """The held-out queries among all passages, for each weight of BM25."""
        if not (queries := list(self.held_out)):
            return [Outcome(None, [], {}) for _ in bm25_weights]
        index = Index()
        with SearchPredictor(model, self.predictor_config(model)).embedding() as embedder:
            index.add(embedder, self.passages)
            vectors = embed_texts(embedder, queries, "query")
        return [
            grade_searches(self.held_out, index.search(queries, vectors, RANKS, each))
            for each in bm25_weights
        ]

    def outcome(self, model: PreTrainedModel, before: Outcome | None) -> Outcome:
        return self.searches(model, [self.bm25_weight])[0]

    def first_outcome(self, model: PreTrainedModel) -> Outcome:
        untuned, by_words = self.searches(model, (0, 1))
        return untuned._replace(baselines={"bm25": by_words} if self.held_out else {})

    def verdict(self, run: Run, metrics: Sequence[Metric], before: Outcome, after: Outcome) -> Verdict:
        verdict = super().verdict(run, metrics, before, after)
        if self.bm25_weight:
            mixed = f" BM25 is mixed in at a weight of {self.bm25_weight}, which these rows chose."
            verdict = verdict._replace(result=verdict.result + mixed)
        if self.undone:
            advice = "Training harmed the search, so it was undone. Lower learning_rate, and check the rows."
            return verdict.advised("undone", advice)
        if verdict.grade == "unknown" or paired_test(NDCG, after, before) > 0:
            return verdict
        advice = "Training shows no clear gain on these passages. To do better, add queries that it misses."
        return verdict.advised("no_clear_gain", advice)

    def report_details(self, after: Outcome) -> dict[str, object]:
        return {"passages": len(self.passages), "bm25_weight": self.bm25_weight}

    def tables(self, metrics: Sequence[Metric], before: Outcome, after: Outcome) -> list[pandas.DataFrame]:
        return [worst_mistakes(metrics, after)] if after.samples else []

    # Saving and using.

    def predictor_config(self, model: PreTrainedModel) -> PredictorConfig:
        config = super().predictor_config(model)
        config.max_length = self.reading_limit
        return config

    def save(self, model: PeftModel, adapter: Path) -> None:
        """With the files by which SentenceTransformer opens the folder."""
        super().save(model, adapter)
        embedder = wrap_model(model, self.env.model_id, self.env.revision, self.reading_limit)
        with tempfile.TemporaryDirectory() as place:
            embedder.save_pretrained(place, create_model_card=False)
            shutil.copytree(place, adapter, ignore=shutil.ignore_patterns("adapter_*"), dirs_exist_ok=True)
        settings = {"prefixes": embedder.prompts, "bm25_weight": self.bm25_weight, "undone": self.undone}
        write_json(adapter / SETTINGS, settings)

    def merge(self, base: PreTrainedModel, adapter: Path, merged: Path) -> Path:
        """Save a whole SentenceTransformer, in float32 with the very weights that it trained on."""
        model = merge_in_memory(base, adapter, merged)
        embedder = wrap_model(model, self.env.model_id, self.env.revision, self.reading_limit)
        with atomic_write(merged) as place:
            embedder.save_pretrained(str(place), create_model_card=False)
        return merged

    def prepare_merged(self, model: PreTrainedModel) -> None:
        """Where a model states no pooling, its class's name decides, and saving has changed that name."""
        base = AutoConfig.from_pretrained(self.env.model_id, revision=self.env.revision)
        model.config.architectures = base.architectures

    def example(self) -> object:
        return next(iter(self.held_out or self.trained))

    def export_limits(self) -> list[str]:
        return ["split long passages", *["mix in BM25"] * bool(self.bm25_weight)]

    def remarks(self) -> str:
        opening = "`SentenceTransformer(FOLDER)` opens `adapter` or `merged`: use `encode_query` and `encode_document`."
        return f"{opening} {describe_writers(self.train_rows)}"
