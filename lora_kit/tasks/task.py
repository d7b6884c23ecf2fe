"""What every kind of training does with its rows, and what each must supply."""

import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import pandas
import torch
import transformers
from datasets import Dataset
from peft import PeftModel
from transformers import BitsAndBytesConfig, PreTrainedModel, PreTrainedTokenizerBase, Trainer

from ..evaluate.metric import Answer, Metric, Outcome
from ..evaluate.remembering import remembered
from ..evaluate.tables import sample_table
from ..evaluate.verdict import Verdict, give_verdict
from ..export.prompt_format import save_template
from ..infer.config import PredictorConfig
from ..infer.predictor import Predictor
from ..infer.text import TextPredictor
from ..io.rows import first_prompt, usual_system_prompt
from ..io.types import Record, Row
from ..review.sheet import ToReview
from ..runtime.preflight import Environment
from ..runtime.process import out_of_date
from ..tokens.batching import Batching, PaddedBatching, share_of_batch
from ..tokens.replanning import follow_model
from ..tokens.sharing import SharedBatching, measure_sharing
from ..train.base_settings import quantization_of
from ..train.brief_runs import Weights, copy_weights, has_weights
from ..train.models import evaluating, prepare_quantized_layers
from ..train.quantizing import four_bits_if_needed
from ..train.runs import Run

Item = TypeVar("Item")
Settings = Mapping[str, object]


class Measured(NamedTuple):
    weights: Weights
    outcome: Outcome


class Task(ABC, Generic[Item]):
    """The rows of one kind of training, as `train_data` and `eval_data`, with all that depends on that kind."""

    train_data: list[Item]
    eval_data: list[Item]
    metrics: Sequence[Metric]  # The verdict goes by the first that has a value for each row.
    predictor_class: type[Predictor] = TextPredictor
    pipeline_tag = "text-generation"
    has_pipeline = True  # Whether transformers has one of that name, which asks as training did.
    curve = "loss"  # The logged value to plot.
    batching: type[Batching] = PaddedBatching
    trainer_takes_max_length = False
    in_order = False  # Whether a batch holds neighbouring rows.
    model_kwargs: Mapping[str, object] = {}  # The changes to the base model's config.
    template_kwargs: Mapping[str, object] | None = None  # None where the model reads no chat template.
    messages_in_parts = False
    untrained: Measured | None = None
    finished: Measured | None = None  # What `finish` chose, where it measured that.

    def __init__(
        self,
        env: Environment,
        tokenizer: PreTrainedTokenizerBase,
        train_rows: list[Row],
        eval_rows: list[Row],
    ) -> None:
        self.env, self.tokenizer, self.train_rows, self.eval_rows = env, tokenizer, train_rows, eval_rows

    # Tokens.

    def prepare(self, training: Settings, planned: Settings, budget: Mapping[str, int]) -> None:
        """Choose and explain each "auto" of `training`, hold the rows to max_length, and show one."""
        self.training, self.planned, self.budget = training, planned, {**budget, **self.steps_needed()}
        self.lengths = list(map(self.length_of, self.train_data))
        self.eval_lengths = list(map(self.length_of, self.eval_data))
        if "sides" in budget:  # The batches compute their shared prefixes once.
            self.budget |= measure_sharing(list(map(self.sequences_of, self.train_data)), self.in_order)
        chosen = self.choose(training)
        chosen.explain()
        self.max_length, self.limit = chosen.values["max_length"], self.limit_for(chosen.values)
        self.train_data = self.cut(self.train_data, "Training")
        self.eval_data = self.cut(self.eval_data, "Held out")
        self.show(self.train_data[0])

    def choose(self, training: Settings) -> Batching:
        settings, budget = follow_model(
            self.env.model_id, self.env.revision, self.planned, training, self.budget
        )
        batching = SharedBatching if "sides" in budget else self.batching
        chosen = batching(share_of_batch(settings, budget.get("split", 1)), budget)
        return chosen.choose(self.lengths, len(self.lengths), self.eval_lengths)

    def resolve_auto(self, training: Settings) -> dict[str, object]:
        """The arguments for the trainer's config: `training`, with a value in place of each "auto"."""
        values = self.choose(training).values
        if self.limit_for(values) != self.limit:
            raise RuntimeError(out_of_date("Tokens"))
        self.training = training
        values["per_device_train_batch_size"] *= self.budget.get("split", 1)
        dropped = () if self.trainer_takes_max_length else ("max_length",)  # The rows keep to it already.
        return {name: value for name, value in values.items() if name not in dropped}

    def limit_for(self, values: Mapping[str, int]) -> int:
        """The length that an item is cut to."""
        return values["max_length"]

    def steps_needed(self) -> dict[str, int]:
        return {}

    def sequences_of(self, item: Item) -> list[list[int]]:
        """For the speed-ups: an item's tokens, or those of both sides of a pair."""
        raise NotImplementedError(f"{type(self).__name__} has no speed-ups.")

    @abstractmethod
    def length_of(self, item: Item) -> int: ...

    @abstractmethod
    def cut(self, items: list[Item], name: str) -> list[Item]: ...

    @abstractmethod
    def show(self, item: Item) -> None: ...

    # Training.

    def four_bits_if_needed(self, unquantized: list[str] | None = None) -> BitsAndBytesConfig | None:
        """None for the model that was planned for, which fits in 16 bits. Another one may not."""
        env, loader = self.env, getattr(transformers, self.predictor_class.loader)
        if env.model_id == self.planned["model"]:
            return None
        return four_bits_if_needed(
            loader, env.model_id, env.revision, env.dtype, llm_int8_skip_modules=unquantized
        )

    def prepare_model(self, model: PreTrainedModel) -> None:
        """Ready a base model that was just loaded."""
        prepare_quantized_layers(model)

    @abstractmethod
    def dataset(self, items: list[Item]) -> Dataset:
        """`train_data` or `eval_data`, in the columns that the trainer reads."""

    @abstractmethod
    def worst_batch(self, trainer: Trainer, size: int) -> torch.Tensor:
        """The loss of the batch of this size that takes the most memory."""

    def sample_ids(self) -> list[int]:
        """The tokens of a training row, to check the speed-ups on."""
        return self.sequences_of(self.train_data[0])[0]

    def allow_undoing(self, model: PeftModel, before: Outcome) -> None:
        """Lets `finish` go back to these weights, in a task that undoes training which does not help."""
        self.untrained = Measured(copy_weights(model), before)

    def prepare_trainer(self, trainer: Trainer) -> None:
        """A last change to the trainer, once its run is open."""

    def identity(self) -> tuple[object, ...]:
        """What decides the result, beyond the trainer and its rows."""
        return ()

    def finish(self, model: PeftModel) -> None:
        """A last change to the trained model, before it is saved."""

    def keeps_training(self) -> bool:
        """False where finishing put something simpler in place of the trained weights."""
        return True

    def last_pass_data(
        self, model: PeftModel, held_out: list[Item], validation: list[Item]
    ) -> tuple[list[Item], list[Item]]:
        """What the finished model has yet to learn, and what it has learned."""
        return held_out + validation, self.train_data

    def finish_again(self, model: PeftModel) -> None:
        """Repeat that change after the last pass, which starts from before it. It must choose nothing anew."""
        self.finish(model)

    # Measuring.

    def measure(self, model: PreTrainedModel, before: Outcome | None = None) -> Outcome:
        """How the model does on the held-out rows. DPO and KTO measure against `before`."""
        if self.finished and has_weights(model, self.finished.weights):
            return self.finished.outcome
        with evaluating(model, self.env.dtype):
            return self.outcome(model, before)

    def measure_before(self, model: PreTrainedModel) -> Outcome:
        """The same for the model that training starts from, with the baselines. The output folder keeps it."""

        def measure() -> Outcome:
            with evaluating(model, self.env.dtype):
                first = self.first_outcome(model)
                return first._replace(baselines={**first.baselines, **self.baselines(model)})

        rows = [self.train_rows, self.eval_rows, self.eval_data, self.max_length, self.template_kwargs]
        basis = [
            type(self),
            self.env.dtype,
            self.tokenizer.chat_template,
            rows,
            self.identity(),
            self.measured_with(),
        ]
        return remembered(self.env.folder, model, basis, measure)

    def measured_with(self) -> object:
        """What decides an outcome, beyond the model and the rows."""
        return None

    def first_outcome(self, model: PreTrainedModel) -> Outcome:
        return self.outcome(model, None)

    @abstractmethod
    def outcome(self, model: PreTrainedModel, before: Outcome | None) -> Outcome: ...

    def baselines(self, model: PreTrainedModel) -> dict[str, Outcome]:
        return {}

    def verdict(self, run: Run, metrics: Sequence[Metric], before: Outcome, after: Outcome) -> Verdict:
        return give_verdict(run, metrics, before, after)

    def report_details(self, after: Outcome) -> dict[str, object]:
        return {}

    def outcome_details(self, outcome: Outcome) -> dict[str, object]:
        """More for "before" and "after" in the report."""
        return {}

    def tables(self, metrics: Sequence[Metric], before: Outcome, after: Outcome) -> list[pandas.DataFrame]:
        """Those that follow the scores."""
        return [sample_table(before, after)]

    def grade(self, rows: Sequence[Row], answers: Sequence[Answer]) -> Outcome:
        """Of answers that are at hand, such as an earlier run's."""
        return Outcome(None, [], {})

    def doubt_rows(self, model: PreTrainedModel, after: Outcome) -> list[ToReview] | None:
        """Those whose given answer may be wrong, the likeliest first. None where no answer is plainly wrong."""
        return None

    def label_choices(self) -> list[str]:
        return []

    # Saving and using.

    def save(self, model: PeftModel, adapter: Path) -> None:
        """Add what the adapter needs to answer elsewhere as it does here."""
        (config := self.predictor_config(model)).save(adapter)
        if self.template_kwargs is not None:
            save_template(
                adapter, self.tokenizer, config.system_prompt, self.template_kwargs, self.messages_in_parts
            )

    def predictor_config(self, model: PreTrainedModel) -> PredictorConfig:
        env, options = self.env, self.template_kwargs
        return PredictorConfig(
            self.predictor_class.__name__,
            env.model_id,
            getattr(env.revision, "resolved", None),  # A folder has no commit.
            quantization=quantization_of(model),
            model_kwargs=dict(self.model_kwargs),
            eager_attention=model.config._attn_implementation == "eager",
            overflows_in_float16=env.overflows_in_float16
            or (env.device, env.dtype) == ("cuda", torch.float32),
            columns=env.columns,
            system_prompt=usual_system_prompt(self.train_rows),
            tools=self.usual_tools(),
            template_kwargs=None if options is None else dict(options),
            max_length=self.max_length,
        )

    def usual_tools(self) -> list[Record] | None:
        [(tools, _)] = Counter(json.dumps(row.get("tools")) for row in self.train_rows).most_common(1)
        return json.loads(tools)

    def example_row(self) -> Row:
        """A held-out row, if one has the tools that the predictor offers."""
        tools = self.usual_tools()
        return next(row for row in (*self.eval_rows, *self.train_rows) if row.get("tools") == tools)

    def example(self) -> object:
        """An input to try the predictor on."""
        return first_prompt(self.example_row())

    def export_limits(self) -> list[str]:
        """For the card: more that only the predictor does."""
        return []

    def remarks(self) -> str:
        return ""

    def card_details(self) -> dict[str, object]:
        return {}

    def prepare_merged(self, model: PreTrainedModel) -> None:
        """Ready a merged model for measuring."""

    def require_fit(self, model: PreTrainedModel, adapter: Path) -> None:
        """Stop if a saved adapter of this base model still cannot go on it."""
