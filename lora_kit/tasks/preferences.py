"""Learning from better and worse answers to a prompt: DPO, KTO and reward models."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from datasets import Dataset
from peft import PeftModel
from transformers import PreTrainedModel, Trainer

from ..evaluate.metric import EXACT_MATCH, LOSS, STOP_RATE, Metric, Outcome
from ..evaluate.preferences import ANSWER_LOSS, MOVED_TO_BETTER, PREFERS_BETTER
from ..evaluate.ranking import (
    good_conversations,
    kind_of_good_answers,
    rank_answers,
    rank_by_score,
    sample_answers,
)
from ..evaluate.verdict import Verdict
from ..export.decoding import decoding_for, save_decoding
from ..infer.config import PredictorConfig
from ..infer.reward import RewardPredictor
from ..infer.text import TextPredictor
from ..io.rows import balance_labels, first_prompt, unpair
from ..io.types import Row
from ..runtime.preflight import Environment
from ..tokens.columns import kto_dataset, pair_dataset, scoring_dataset
from ..tokens.encoders import PromptEncoder
from ..tokens.examples import Example, colour_row, cut_examples, encode_examples, example_length
from ..train.fitting import filled_batch, filled_batch_loss, shared_batch_loss
from ..train.models import is_sharded, prepare_quantized_layers, stop_where_trained
from ..train.runs import Run
from .task import Settings, Task


class PromptedTask(Task[Example]):
    """Rows that open with a prompt."""

    trainer_takes_max_length = True

    def __init__(
        self,
        env: Environment,
        encoder: PromptEncoder,
        train_rows: list[Row],
        eval_rows: list[Row],
    ) -> None:
        super().__init__(env, encoder.tokenizer, train_rows, eval_rows)
        self.encoder, self.template_kwargs = encoder, encoder.template_kwargs
        self.train_data, self.eval_data = (
            encode_examples(train_rows, encoder),
            encode_examples(eval_rows, encoder),
        )

    def length_of(self, item: Example) -> int:
        return example_length(item)

    def longest(self) -> int:
        return max(map(self.length_of, self.train_data))

    def sample_ids(self) -> list[int]:
        return self.train_data[0]["prompt_ids"]

    def cut(self, items: list[Example], name: str) -> list[Example]:
        return cut_examples(items, self.limit, name)

    def show(self, item: Example) -> None:
        print(colour_row(item, self.encoder))

    def prepare_model(self, model: PreTrainedModel) -> None:
        super().prepare_model(model)
        stop_where_trained(model, self.encoder)

    def worst_batch(self, trainer: Trainer, size: int) -> torch.Tensor:
        return filled_batch_loss(trainer, size, self.longest())


class DPOTask(PromptedTask):
    """Pairs of a chosen and a rejected answer. The model is measured against how it rated them at the start."""

    metrics = (MOVED_TO_BETTER, PREFERS_BETTER, LOSS, ANSWER_LOSS, EXACT_MATCH, STOP_RATE)

    def sequences_of(self, item: Example) -> list[list[int]]:
        return [item["prompt_ids"] + item["chosen_ids"], item["prompt_ids"] + item["rejected_ids"]]

    def dataset(self, items: list[Example]) -> Dataset:
        return pair_dataset(items)

    def worst_batch(self, trainer: Trainer, size: int) -> torch.Tensor:
        if "sides" in self.budget:
            return shared_batch_loss(trainer, size, self.longest(), self.budget)
        return filled_batch_loss(trainer, 2 * size, self.longest())

    def outcome(self, model: PreTrainedModel, before: Outcome | None) -> Outcome:
        ranking = rank_answers(model, self.eval_data, self.training["beta"], before)  # type: ignore[arg-type]
        if is_sharded(model):
            return ranking
        predictor = TextPredictor(model, self.predictor_config(model), self.encoder)
        sampled = sample_answers(predictor, good_conversations(self.eval_data))
        return Outcome(ranking.loss, sampled.samples, ranking.values | sampled.values)

    def verdict(self, run: Run, metrics: Sequence[Metric], before: Outcome, after: Outcome) -> Verdict:
        verdict = super().verdict(run, metrics, before, after)
        if (ANSWER_LOSS.compute(after) or 0) <= 1.5 * (ANSWER_LOSS.compute(before) or 0) + 0.1:
            return verdict
        advice = (
            "The good answers have become much less likely too, so read the samples. Lower the learning rate, "
            'raise beta, or with DPO add "sft" to loss_type.'
        )
        return verdict._replace(grade=verdict.grade.replace("good", "fair")).advised("forgot_answers", advice)

    def save(self, model: PeftModel, adapter: Path) -> None:
        super().save(model, adapter)
        save_decoding(adapter, decoding_for(kind_of_good_answers(self.train_data)))


class KTOTask(DPOTask):
    """Answers that are each good or bad. A pair counts as one of each."""

    def __init__(
        self,
        env: Environment,
        encoder: PromptEncoder,
        train_rows: list[Row],
        eval_rows: list[Row],
    ) -> None:
        super().__init__(env, encoder, unpair(train_rows), unpair(eval_rows))

    def resolve_auto(self, training: Settings) -> dict[str, object]:
        given = {"desirable_weight", "undesirable_weight"} & training.keys()
        return {**super().resolve_auto(training), **({} if given else balance_labels(self.train_rows))}

    def dataset(self, items: list[Example], batch_size: int = 2, seed: int = 0) -> Dataset:
        return kto_dataset(items, batch_size, seed)

    def worst_batch(self, trainer: Trainer, size: int) -> torch.Tensor:
        return filled_batch_loss(trainer, size, self.longest())


class RewardModelTask(PromptedTask):
    """Pairs of a chosen and a rejected answer, from which a head learns to score answers."""

    metrics = (PREFERS_BETTER, LOSS)
    predictor_class = RewardPredictor
    pipeline_tag = "text-classification"
    has_pipeline = False

    def prepare_model(self, model: PreTrainedModel) -> None:
        prepare_quantized_layers(model)
        # The score is read at the last token that is not padding.
        model.config.get_text_config().pad_token_id = self.tokenizer.pad_token_id

    def dataset(self, items: list[Example]) -> Dataset:
        return scoring_dataset(items)

    def worst_batch(self, trainer: Trainer, size: int) -> torch.Tensor:
        return trainer.model(**filled_batch(trainer, 2 * size, self.longest()), use_cache=False).logits.sum()

    def outcome(self, model: PreTrainedModel, before: Outcome | None) -> Outcome:
        return rank_by_score(
            RewardPredictor(model, self.predictor_config(model), self.encoder), self.eval_data
        )

    def baselines(self, model: PreTrainedModel) -> dict[str, Outcome]:
        """The new head starts at random, and may well do worse than this."""
        return {"chance": Outcome(None, [], {PREFERS_BETTER.name: [0.5] * len(self.eval_data)})}

    def predictor_config(self, model: PreTrainedModel) -> PredictorConfig:
        return replace(super().predictor_config(model), pairs=True)

    def example(self) -> list[tuple[str, str]]:
        row = self.example_row()
        return [(first_prompt(row), answer[-1]["content"]) for answer in (row["chosen"], row["rejected"])]
