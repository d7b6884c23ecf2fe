"""Learning to write the rows' answers, or their plain text."""

from collections.abc import Callable, Container, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import cast

import pandas
import torch
from datasets import Dataset
from peft import PeftModel
from transformers import PreTrainedModel, Trainer

from ..evaluate.evaluators import EVALUATORS, ExactTextEvaluator, TextEvaluator
from ..evaluate.grading import ACCURACY, METRICS_BY_KIND
from ..evaluate.losses import decoder_log_probs_of, log_probs_of, measure_loss
from ..evaluate.metric import EXACT_MATCH, LOSS, STOP_RATE, Answer, Metric, Outcome
from ..evaluate.predictions import worst_mistakes
from ..evaluate.verdict import Verdict, give_verdict
from ..export.decoding import decoding_for, room_to_answer, save_decoding
from ..infer.config import PredictorConfig
from ..infer.json_responder import learn_grammar
from ..infer.predictor import Predictor
from ..infer.responders import cap_for
from ..infer.text import Seq2SeqPredictor, TextPredictor
from ..io.answer_kinds import AnswerKind, is_exact_text, last_answer
from ..io.types import Row
from ..kinds.holding_out import shuffled
from ..review.amounts import REVIEWED
from ..review.doubts import doubt_answers, least_likely
from ..review.sheet import ToReview
from ..runtime.preflight import Environment
from ..tokens.batching import Batching, TextBatching
from ..tokens.encoders import Encoder, Tokens
from ..tokens.media_ids import Key
from ..tokens.sequences import (
    colour_sequence,
    encode_rows,
    shorten_sequences,
    split_at_answer,
    split_sequences,
    whole_answers,
)
from ..train.fitting import filled_batch_loss, longest_rows, shared_batch_loss
from ..train.models import is_sharded, stop_where_trained
from ..train.runs import Run
from ..train.schedule import choose_rate, steps_needed
from .task import Settings, Task


class SupervisedTask(Task[Tokens]):
    """Chats or plain text. The `kind` of answer, such as labels or JSON, decides how answers are graded.

    With a `shuffle_seed`, rows are shuffled once and then read in order. A conversation's sequences so stay side
    by side, and a batch can share their prefix. `rate_scale` multiplies a learning rate of "auto".
    """

    trainer_takes_max_length = True
    learned: Callable[[], Container[Key]] = set  # The review passes over these training sequences.

    def __init__(
        self,
        env: Environment,
        encoder: Encoder,
        train_rows: list[Row],
        eval_rows: list[Row],
        kind: AnswerKind,
        shuffle_seed: int | None = None,
        rate_scale: float = 1,
    ) -> None:
        super().__init__(env, encoder.tokenizer, train_rows, eval_rows)
        self.encoder, self.kind, self.rate_scale = encoder, kind, rate_scale
        self.template_kwargs = None if kind == "plain_text" else getattr(encoder, "template_kwargs", None)
        self.is_exact = kind == "short_text" and is_exact_text(train_rows)
        self.metrics = self.choose_metrics()
        self.in_order = shuffle_seed is not None
        self.train_data = encode_rows(
            train_rows if shuffle_seed is None else shuffled(train_rows, shuffle_seed), encoder
        )
        self.eval_data = encode_rows(eval_rows, encoder)
        if kind == "plain_text":
            self.batching = TextBatching

    def choose_metrics(self) -> list[Metric]:
        exact = [ACCURACY] if self.is_exact else []
        return list(dict.fromkeys([*exact, *METRICS_BY_KIND[self.kind], LOSS, EXACT_MATCH, STOP_RATE]))

    def length_of(self, item: Tokens) -> int:
        return len(item["labels"])

    def sequences_of(self, item: Tokens) -> list[list[int]]:
        return [item["input_ids"]]

    def steps_needed(self) -> dict[str, int]:
        return steps_needed(self.kind, self.train_rows)

    def choose(self, training: Settings) -> Batching:
        chosen = super().choose(training)
        rate = choose_rate(self.kind, chosen.steps, self.rate_scale, self.budget)
        chosen.settle("learning_rate", *rate)  # type: ignore[arg-type]
        return chosen

    def cut(self, items: list[Tokens], name: str) -> list[Tokens]:
        if self.kind == "plain_text":
            return split_sequences(items, self.limit, name)
        return shorten_sequences(whole_answers(items, self.limit, self.kind, name), self.limit, name)

    def show(self, item: Tokens) -> None:
        print(colour_sequence(item, self.encoder))

    def prepare_model(self, model: PreTrainedModel) -> None:
        super().prepare_model(model)
        stop_where_trained(model, self.encoder)

    def as_trained(self, item: Tokens) -> dict[str, list[int]]:
        return cast(dict[str, list[int]], item)

    def dataset(self, items: list[Tokens]) -> Dataset:
        return Dataset.from_list(list(map(self.as_trained, items)))

    def worst_batch(self, trainer: Trainer, size: int) -> torch.Tensor:
        if "sides" not in self.budget:
            return longest_rows(trainer, size)
        if trainer.args.packing:
            return filled_batch_loss(trainer, size, self.max_length)
        return shared_batch_loss(trainer, size, max(map(self.length_of, self.train_data)), self.budget)

    def prepare_trainer(self, trainer: Trainer) -> None:
        self.learned = set

    def log_probs(self, model: PreTrainedModel, sequences: list[Tokens]) -> list[float]:
        return log_probs_of(model, sequences)

    def evaluator_class(self) -> Callable[..., TextEvaluator]:
        return ExactTextEvaluator if self.is_exact else EVALUATORS[self.kind]

    def evaluator(self) -> TextEvaluator:
        return self.evaluator_class()(self.encoder, self.train_rows, self.max_length)

    def grades_answers(self, model: PreTrainedModel) -> bool:
        return self.kind != "plain_text" and not is_sharded(model)

    def outcome(self, model: PreTrainedModel, before: Outcome | None) -> Outcome:
        if self.grades_answers(model):
            return self.evaluator().measure(
                self.predictor(model), self.eval_rows, self.eval_data, self.log_probs
            )
        return measure_loss(model, self.eval_data, self.log_probs)

    def first_outcome(self, model: PreTrainedModel) -> Outcome:
        if not (self.grades_answers(model) and (evaluator := self.evaluator()).stops_early_by):
            return super().first_outcome(model)
        rows, sequences = self.eval_rows, self.eval_data
        return evaluator.measure(self.predictor(model), rows, sequences, self.log_probs, is_baseline=True)

    def measured_with(self) -> object:
        return self.kind, self.kind != "plain_text" and type(self.evaluator())

    def baselines(self, model: PreTrainedModel) -> dict[str, Outcome]:
        if not (self.eval_rows and self.grades_answers(model)):
            return {}
        return self.evaluator().baselines(self.predictor(model), self.eval_rows, self.log_probs)

    def verdict(self, run: Run, metrics: Sequence[Metric], before: Outcome, after: Outcome) -> Verdict:
        run.end_curve(after.loss)
        return give_verdict(
            run, metrics, before, after, self.evaluator().count_labels() if after.samples else {}
        )

    def report_details(self, after: Outcome) -> dict[str, object]:
        return {"answer_kind": self.kind}

    def tables(self, metrics: Sequence[Metric], before: Outcome, after: Outcome) -> list[pandas.DataFrame]:
        if not after.samples:
            return []
        mistakes = *self.evaluator().details(after), worst_mistakes(metrics, after)
        return [*mistakes, *super().tables(metrics, before, after)]

    def grade(self, rows: Sequence[Row], answers: Sequence[Answer]) -> Outcome:
        return self.evaluator().outcome(rows, answers)

    def doubt_rows(self, model: PreTrainedModel, after: Outcome) -> list[ToReview] | None:
        """The held-out rows, and the training rows that it has learned least."""
        if self.kind not in REVIEWED or not self.grades_answers(model):
            return None
        hard = least_likely(
            self.train_rows, self.encoder, self.limit, partial(self.log_probs, model), self.learned()
        )
        rows = [*self.eval_rows, *hard]
        answers = [*after.answers, *self.evaluator().answer(self.predictor(model), hard)]
        return doubt_answers(rows, self.grade(rows, answers), self.metrics)

    def label_choices(self) -> list[str]:
        return sorted(self.evaluator().count_labels())

    def decoding(self, model: PeftModel) -> Mapping[str, object]:
        if self.kind == "plain_text":
            return {}
        return decoding_for(self.kind) | room_to_answer(model, self.max_length)

    def save(self, model: PeftModel, adapter: Path) -> None:
        super().save(model, adapter)
        save_decoding(adapter, self.decoding(model))

    def predictor_config(self, model: PreTrainedModel) -> PredictorConfig:
        config, rows = super().predictor_config(model), self.train_rows
        config.greedy, config.calls_tools = self.kind != "plain_text", self.kind == "tool_calls"
        if config.greedy:
            config.max_new_tokens = cap_for(self.encoder, rows, self.max_length)
        if self.kind == "labels":
            config.labels = sorted(set(map(last_answer, rows)))
        if self.kind == "json":
            config.grammar = learn_grammar(self.encoder, rows)
        return config

    def predictor(self, model: PreTrainedModel) -> Predictor:
        """It answers with this model as the saved one will."""
        return TextPredictor(model, self.predictor_config(model), self.encoder)


class Seq2SeqTask(SupervisedTask):
    """The same for an encoder-decoder model, which reads the context and writes the answer."""

    predictor_class = Seq2SeqPredictor
    has_pipeline = False
    trainer_takes_max_length = False

    def as_trained(self, item: Tokens) -> dict[str, list[int]]:
        return super().as_trained(split_at_answer(item))

    def worst_batch(self, trainer: Trainer, size: int) -> torch.Tensor:
        row = {name: max(trainer.train_dataset[name], key=len) for name in ("input_ids", "labels")}
        return trainer.model(
            **trainer._prepare_inputs(trainer.data_collator([row] * size)), use_cache=False
        ).loss

    def log_probs(self, model: PreTrainedModel, sequences: list[Tokens]) -> list[float]:
        return decoder_log_probs_of(model, sequences)
