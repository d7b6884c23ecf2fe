"""The predictor of a classification head: one label, several labels or a number for each text."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

import numpy
import torch
from peft import PeftModel
from torch.nn.functional import one_hot
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..evaluate.losses import overflowed
from ..evaluate.metric import Answer
from ..evaluate.passes import in_batches
from ..io.targets import OneLabel, Quantity, join_labels
from ..io.types import Row
from ..media.store import MediaStore
from ..tokens.classifying import texts_to_classify, tokenize_texts
from ..train.heads import expect_new_head, prepare_head
from .config import PredictorConfig
from .predictor import Predictor, saved_tokenizer


class Head:
    """From rows to logits, and from those to answers. It reads `tokenizer.model_max_length` tokens at most."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, labels: list[str], problem_type: str) -> None:
        self.tokenizer, self.labels, self.problem_type = tokenizer, labels, problem_type
        # What decides an answer and cannot be in the weights. head.json holds both.
        self.offsets: torch.Tensor | None = None  # For the logits of a head without a bias.
        self.at_least_one = False  # Of several labels.

    @classmethod
    def open(cls, tokenizer: PreTrainedTokenizerBase, adapter: Path) -> Self:
        saved = json.loads((adapter / "head.json").read_bytes())
        head = cls(tokenizer, sorted(saved["label2id"], key=saved["label2id"].get), saved["problem_type"])
        head.follow(adapter)
        return head

    def follow(self, adapter: Path) -> None:
        """Answer as this adapter's head.json says, if there is one."""
        if (file := adapter / "head.json").exists():
            saved = json.loads(file.read_bytes())
            self.at_least_one = saved.get("at_least_one", False)
            self.offsets = torch.tensor(saved["offsets"]) if "offsets" in saved else None

    def logits(self, model: PreTrainedModel, rows: Sequence[Row]) -> torch.Tensor:
        inputs = [tokenize_texts(self.tokenizer, row, self.tokenizer.model_max_length) for row in rows]
        return self.run_model(
            model,
            [len(each["input_ids"]) for each in inputs],
            lambda batch: self.tokenizer.pad([inputs[at] for at in batch], return_tensors="pt"),
        )

    def run_model(
        self,
        model: PreTrainedModel,
        sizes: list[int],
        gather: Callable[[list[int]], Mapping[str, torch.Tensor]],
    ) -> torch.Tensor:
        """The logits of rows with so many tokens each. `gather` makes a batch of the rows at some places."""

        def compute(batch: list[int]) -> list[list[float]]:
            inputs = {name: tensor.to(model.device) for name, tensor in gather(batch).items()}
            return model(**inputs).logits.tolist()

        half = model.dtype != torch.float32
        with torch.no_grad(), torch.autocast(model.device.type, model.dtype, enabled=half):
            logits = torch.tensor(in_batches(sizes, 4096, compute))
        if not logits.isfinite().all():
            raise overflowed("The model's outputs are not finite")
        return logits

    def answer(self, model: PreTrainedModel, rows: Sequence[Row]) -> list[Answer]:
        """One for each row, in order. A text that is empty or cut gets a note."""
        limit = self.tokenizer.model_max_length
        asked = {at: row for at, row in enumerate(rows) if "".join(texts_to_classify(row)).strip()}
        answers = dict(zip(asked, map(self.read, self.logits(model, list(asked.values()))), strict=True))
        for at, row in asked.items():
            if (length := len(tokenize_texts(self.tokenizer, row)["input_ids"])) > limit:
                answers[at] = answers[at]._replace(note=f"Only {limit:,} of its {length:,} tokens were read.")
        return [answers.get(at, Answer("", "Not answered: the text is empty.")) for at in range(len(rows))]

    def read(self, logits: torch.Tensor) -> Answer:
        """Of several labels, the confidence is the probability that every one is right."""
        if self.problem_type == Quantity.problem_type:
            return Answer(self.name(logits.item()))
        logits = self.shifted(logits)
        if self.problem_type == OneLabel.problem_type:
            probability, best = logits.softmax(0).max(0)
            return Answer(self.labels[best], "", probability.item())
        chosen = self.choose(logits)
        return Answer(self.name(chosen.tolist()), "", logits.where(chosen, -logits).sigmoid().prod().item())

    def shifted(self, logits: torch.Tensor) -> torch.Tensor:
        return logits if self.offsets is None else logits + self.offsets

    def choose(self, logits: torch.Tensor) -> torch.Tensor:
        """Which of several labels apply."""
        likeliest = one_hot(logits.argmax(-1), logits.shape[-1]).bool()
        return (logits > 0) | (likeliest & self.at_least_one)

    def name(self, predicted: Sequence[float] | float) -> str:
        """The answer for a number, a label's index, or a flag for each label."""
        values = numpy.ravel(predicted)
        if self.problem_type == Quantity.problem_type:
            return f"{values[0]:.7g}"
        if self.problem_type == OneLabel.problem_type:
            return self.labels[values[0]]
        return join_labels([label for label, flag in zip(self.labels, values, strict=True) if flag])


class ClassificationPredictor(Predictor):
    """Gives a text, or a tuple of two, its label or its number. Several labels come as "billing; refund"."""

    loader = "AutoModelForSequenceClassification"

    def __init__(self, model: PreTrainedModel, config: PredictorConfig, head: Head) -> None:
        super().__init__(model, config)
        self.head = head

    @classmethod
    def base_arguments(cls, adapter: Path) -> dict[str, object]:
        expect_new_head()
        saved = json.loads((adapter / "head.json").read_bytes())
        names = {at: name for name, at in saved["label2id"].items()}
        given = {name: saved[name] for name in ("label2id", "problem_type")}
        return given | {"id2label": names, "ignore_mismatched_sizes": True}

    @classmethod
    def prepare_base(cls, base: PreTrainedModel, adapter: Path) -> None:
        by_mean = json.loads((adapter / "head.json").read_bytes())["pooling"] == "mean"
        prepare_head(base, "mean" if by_mean else None)

    @classmethod
    def open(cls, model: PeftModel, config: PredictorConfig, adapter: Path, media: MediaStore | None) -> Self:
        tokenizer = saved_tokenizer(adapter, config)
        model.config.get_text_config().pad_token_id = (
            tokenizer.pad_token_id
        )  # A decoder is read before those.
        return cls(model, config, Head.open(tokenizer, adapter))

    def predict(self, rows: Sequence[Row], cap: int | None = None) -> list[Answer]:
        return self.head.answer(self.model, rows)
