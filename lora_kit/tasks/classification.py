"""Learning a label, several labels or a number for each text, with a classification head."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Self, cast

import pandas
import torch
from datasets import Dataset
from peft import PeftModel
from transformers import PreTrainedModel, PreTrainedTokenizerBase, Trainer

from ..evaluate.classifier_baselines import measure_baselines
from ..evaluate.classifier_metrics import METRICS_BY_PROBLEM, accuracy_by_confidence
from ..evaluate.classifiers import CLASSIFIERS, LabelClassifier, Regressor
from ..evaluate.metric import Answer, Metric, Outcome
from ..evaluate.predictions import (
    confidence_table,
    label_table,
    largest_errors,
    most_confused,
    worst_mistakes,
)
from ..evaluate.verdict import Verdict, give_verdict
from ..export.classifier_export import is_encoder
from ..infer.classifiers import ClassificationPredictor
from ..infer.config import PredictorConfig
from ..io.targets import Targets
from ..io.types import Row
from ..review.doubts import doubt_answers, doubt_labels
from ..review.model_labels import advise_labelling, describe_labellers, labellers
from ..review.sheet import ToReview
from ..runtime.preflight import Environment
from ..tokens.classifying import (
    encode_labelled,
    texts_to_classify,
    tokenize_texts,
    usable_rows,
    warn_of_unseen_labels,
)
from ..train.brief_runs import copy_weights
from ..train.files import write_json
from ..train.fitting import filled_batch
from ..train.head_tuning import HeadTuning
from ..train.heads import (
    describe_head,
    find_pooling,
    keep_head_in_float32,
    prepare_head,
    reading_limit,
    require_same_head,
    rescale_head,
    start_from_shares,
)
from ..train.models import evaluating
from ..train.runs import Run
from ..train.schedule import steps_for_head
from .task import Task

Item = dict[str, object]  # A row as the trainer gets it.


class ClassificationTask(Task[Item]):
    """Texts, or pairs of texts, with their `targets`. `class_weights` makes rare labels count for more."""

    classifiers: Mapping[str, Callable[..., LabelClassifier | Regressor]] = CLASSIFIERS
    predictor_class: type[ClassificationPredictor] = ClassificationPredictor
    pipeline_tag = "text-classification"

    def __init__(
        self,
        env: Environment,
        tokenizer: PreTrainedTokenizerBase,
        train_rows: list[Row],
        eval_rows: list[Row],
        targets: Targets,
        class_weights: bool = False,
    ) -> None:
        self.targets = targets
        super().__init__(env, tokenizer, usable_rows(train_rows, targets), usable_rows(eval_rows, targets))
        self.is_regression = targets.problem_type == "regression"
        if not self.is_regression:
            warn_of_unseen_labels(self.eval_rows, targets)
        self.classifier = self.classifiers[targets.problem_type](tokenizer, targets, class_weights)
        self.tuning: HeadTuning | None = None  # For labels, once the untrained model is measured.
        self.metrics = METRICS_BY_PROBLEM[targets.problem_type]
        self.train_data = list(map(self.encode, self.train_rows))
        self.eval_data = list(map(self.encode, self.eval_rows))

    def encode(self, row: Row) -> Item:
        return {**tokenize_texts(self.tokenizer, row)}

    def length_of(self, item: Item) -> int:
        return len(cast(list[int], item["input_ids"]))

    def steps_needed(self) -> dict[str, int]:
        encoder = is_encoder(self.env.model_id, self.env.revision)
        return steps_for_head(len(self.train_rows), encoder, self.targets.problem_type)

    def cut(self, items: list[Item], name: str) -> list[Item]:
        """From the rows again, since the tokenizer cuts the longer text of a pair first."""
        rows = self.train_rows if items is self.train_data else self.eval_rows
        return encode_labelled(rows, self.tokenizer, self.targets, self.limit, name)

    def show(self, item: Item) -> None:
        label = self.targets.expected(self.train_rows[0])
        print(f"{self.tokenizer.decode(item['input_ids'])}\n\033[32m{label}\033[0m")

    def prepare_model(self, model: PreTrainedModel) -> None:
        super().prepare_model(model)
        prepare_head(model, find_pooling(self.env.model_id, self.env.revision))
        start_from_shares(model, self.targets)
        # A decoder is read at its last real token.
        model.config.get_text_config().pad_token_id = self.tokenizer.pad_token_id
        self.limit_reading(model)

    def limit_reading(self, model: PreTrainedModel) -> None:
        self.tokenizer.model_max_length = reading_limit(model, self.max_length, max(self.lengths))

    def embeds(self) -> bool:
        """Whether the model was trained to sum its input up in one vector."""
        return bool(find_pooling(self.env.model_id, self.env.revision))

    def dataset(self, items: list[Item]) -> Dataset:
        return Dataset.from_list(items)

    def worst_batch(self, trainer: Trainer, size: int) -> torch.Tensor:
        length = max(map(self.length_of, self.train_data))
        return trainer.model(**filled_batch(trainer, size, length)).logits.sum()

    def start_head(self, model: PeftModel) -> None:
        """Start the head from the linear probe if that is strong, and remember the first weights."""
        if self.tuning:
            self.fresh_weights = copy_weights(model)
            self.tuning.start(model)

    def with_rows(self, train_rows: list[Row], eval_rows: list[Row]) -> Self:
        """The same task on other rows, for a fold of the cross-validation."""
        fold = copy(self)
        fold.classifier, fold.train_rows, fold.eval_rows = copy(self.classifier), train_rows, eval_rows
        fold.train_data = encode_labelled(train_rows, self.tokenizer, self.targets, self.limit, "Training")
        return fold

    def without_left_out(self, dataset: Dataset) -> Dataset:
        """Without the validation rows and the wrong labels."""
        left_out = self.tuning.left_out if self.tuning else ()
        return dataset.select([at for at in range(len(dataset)) if at not in left_out])

    def prepare_trainer(self, trainer: Trainer) -> None:
        """Rows are left out only now: another GPU may doubt other labels, and must still continue the run."""
        trainer.train_dataset = self.without_left_out(trainer.train_dataset)
        trainer._get_eval_sampler = self.longest_first
        self.classifier.follow(self.env.folder / "adapter")  # A finished run is not calibrated again.

    def longest_first(self, rows: Dataset) -> list[int]:
        """The order in which held-out rows need the least padding. The trainer's own hardly sorts so few."""
        lengths = list(map(self.length_of, rows))
        return sorted(range(len(rows)), key=lambda at: -lengths[at])

    def identity(self) -> tuple[object, ...]:
        return (self.classifier.class_weights, bool(self.tuning.first_weights)) if self.tuning else ()

    def finish(self, model: PeftModel) -> None:
        self.classifier.offsets = None
        self.last_rows: list[Row] = []
        if self.tuning:
            self.tuning.choose(model)
        self.finish_again(model)

    def finish_again(self, model: PeftModel) -> None:
        if self.tuning:
            self.tuning.apply(model, self.last_rows)
        else:
            rescale_head(model, *self.classifier.units(model))

    def keeps_training(self) -> bool:
        return not self.tuning or self.tuning.share > 0

    def last_pass_data(
        self, model: PeftModel, held_out: list[Item], validation: list[Item]
    ) -> tuple[list[Item], list[Item]]:
        """The validation rows are its own. Where labels are noisy, a held-out one counts only if the model agrees."""
        if not self.tuning:
            return held_out, self.train_data
        rows = [row for row in self.eval_rows if held_out and self.targets.value_of(row) is not None]
        if self.tuning.wrong_labels and rows and self.keeps_training():
            right = self.classifier.measure(model, rows).values["accuracy"]
            rows, held_out = list(compress(rows, right)), list(compress(held_out, right))
        self.last_rows, left_out = rows, self.tuning.left_out
        validation = [self.train_data[at] for at in sorted(left_out - set(self.tuning.wrong_labels))]
        return held_out + validation, [item for at, item in enumerate(self.train_data) if at not in left_out]

    def outcome(self, model: PreTrainedModel, before: Outcome | None) -> Outcome:
        return self.classifier.measure(model, self.eval_rows)

    def measure_before(self, model: PreTrainedModel) -> Outcome:
        classifier, has_several = self.classifier, self.targets.problem_type == "multi_label_classification"
        classifier.offsets = None
        classifier.at_least_one = has_several and all(map(self.targets.labels_of, self.train_rows))
        with evaluating(model, self.env.dtype):
            before = classifier.measure(model, self.eval_rows, finished=False)
        if isinstance(classifier, LabelClassifier):
            self.tuning = HeadTuning(classifier, model, self.train_rows, self.embeds())
        baselines = measure_baselines(
            classifier, model, self.train_rows, self.eval_rows, self.tuning, self.embeds()
        )
        return before._replace(baselines=baselines)

    def verdict(self, run: Run, metrics: Sequence[Metric], before: Outcome, after: Outcome) -> Verdict:
        # Only the loss from before calibration can be set beside the earlier ones.
        if not self.is_regression:
            after = after._replace(loss=[after.loss, *run.curve("eval_loss").values()][-1])
        has_one_label = self.targets.problem_type == "single_label_classification"
        verdict = give_verdict(run, metrics, before, after, self.targets.counts if has_one_label else {})
        if labellers(self.train_rows):
            return advise_labelling(verdict, len(after.samples))
        if self.tuning and (wrong := len(self.tuning.wrong_labels)):
            advice = (
                f"But {wrong:,} training labels look wrong. If held-out ones are wrong too, the model is better "
                "than this says. Correct the labels first: review.csv lists them."
            )
            return verdict.advised("wrong_labels", advice)
        return verdict

    def report_details(self, after: Outcome) -> dict[str, object]:
        details: dict[str, object] = {"problem_type": self.targets.problem_type}
        if not self.is_regression:
            details["accuracy_by_confidence"] = accuracy_by_confidence(after)
        return details | ({"model_labelled": dict(by)} if (by := labellers(self.train_rows)) else {})

    def remarks(self) -> str:
        return describe_labellers(self.train_rows)

    def grade(self, rows: Sequence[Row], answers: Sequence[Answer]) -> Outcome:
        return self.classifier.outcome(rows, answers)

    def doubt_rows(self, model: PreTrainedModel, after: Outcome) -> list[ToReview]:
        if not (self.tuning and self.tuning.judges):
            return doubt_answers(self.eval_rows, after, self.metrics)
        rows, logits = self.tuning.out_of_fold
        return doubt_labels(
            [*rows, *self.eval_rows], torch.cat([logits, self.tuning.held_out_logits]), self.targets
        )

    def label_choices(self) -> list[str]:
        return [] if self.is_regression else self.targets.labels

    def tables(self, metrics: Sequence[Metric], before: Outcome, after: Outcome) -> list[pandas.DataFrame]:
        if self.is_regression:
            return [largest_errors(after)]
        has_one_label = self.targets.problem_type == "single_label_classification"
        by_label = [label_table(after, self.targets.counts), most_confused(after)] if has_one_label else []
        return [*by_label, confidence_table(accuracy_by_confidence(after)), worst_mistakes(metrics, after)]

    def save(self, model: PeftModel, adapter: Path) -> None:
        super().save(model, adapter)
        head = describe_head(model)
        if self.classifier.at_least_one:
            head["at_least_one"] = True
        if self.classifier.offsets is not None:
            head["offsets"] = self.classifier.offsets.tolist()
        write_json(adapter / "head.json", head)

    def predictor_config(self, model: PreTrainedModel) -> PredictorConfig:
        pairs = len(texts_to_classify(self.train_rows[0])) == 2
        return replace(super().predictor_config(model), system_prompt="", tools=None, pairs=pairs)

    def example(self) -> object:
        texts = texts_to_classify(self.example_row())
        return tuple(texts) if len(texts) > 1 else texts[0]

    def export_limits(self) -> list[str]:
        limits = {
            "apply the fitted threshold in head.json": self.classifier.offsets is not None,
            "choose among several labels: keep those over 0.5, or else the likeliest": self.classifier.at_least_one,
        }
        return [limit for limit in limits if limits[limit]]

    def prepare_merged(self, model: PreTrainedModel) -> None:
        keep_head_in_float32(model)
        self.classifier.follow(self.env.folder / "adapter")
        # With several GPUs, only their processes have loaded a model before.
        self.limit_reading(model)

    def require_fit(self, model: PreTrainedModel, adapter: Path) -> None:
        require_same_head(model, adapter)
