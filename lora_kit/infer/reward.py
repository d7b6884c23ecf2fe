"""The predictor that scores answers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from peft import PeftModel
from transformers import PreTrainedModel

from ..evaluate.answers import context_of
from ..evaluate.metric import Answer
from ..evaluate.passes import in_batches, padded
from ..io.types import Row
from ..media.store import MediaStore
from ..tokens.encoders import ChatEncoder
from ..train.heads import expect_new_head
from .config import PredictorConfig
from .predictor import Predictor, saved_tokenizer


class RewardPredictor(Predictor):
    """Scores a tuple of a prompt and an answer to it. The better answer gets the higher number."""

    loader = "AutoModelForSequenceClassification"

    def __init__(self, model: PreTrainedModel, config: PredictorConfig, encoder: ChatEncoder) -> None:
        super().__init__(model, config)
        self.encoder = encoder

    @classmethod
    def base_arguments(cls, adapter: Path) -> dict[str, object]:
        expect_new_head()
        return {"num_labels": 1}

    @classmethod
    def open(cls, model: PeftModel, config: PredictorConfig, adapter: Path, media: MediaStore | None) -> Self:
        tokenizer = saved_tokenizer(adapter, config)
        model.config.get_text_config().pad_token_id = tokenizer.pad_token_id
        return cls(model, config, ChatEncoder(tokenizer, "last", **config.template_kwargs or {}))

    def predict(self, rows: Sequence[Row], cap: int | None = None) -> list[Answer]:
        answers, texts, limit = {}, {}, context_of(self.model, self.config.max_length)
        for at, row in enumerate(rows):
            *prompt, judged, _ = row["messages"]
            if not any(message["role"] == "user" for message in prompt):
                raise TypeError("A reward model scores a tuple of a prompt and an answer.")
            try:
                [tokens] = self.encoder(row | {"messages": [*prompt, judged | {"role": "assistant"}]}, "last")
                if (length := len(tokens["input_ids"])) > limit:
                    raise ValueError(f"it has {length:,} tokens, and {limit:,} is the limit")
                texts[at] = tokens["input_ids"]
            except ValueError as reason:
                answers[at] = Answer("", f"Not answered: {reason}.")
        answers |= {
            at: Answer(f"{score:.7g}")
            for at, score in zip(texts, self.scores([*texts.values()]), strict=True)
        }
        return [answers[at] for at in range(len(rows))]

    def scores(self, texts: list[list[int]]) -> list[float]:
        """The score is read at the last token that is not padding."""
        model = self.model

        def compute(batch: list[int]) -> list[float]:
            ids, mask = padded(model, [texts[at] for at in batch])
            ids = ids.where(mask == 1, model.config.get_text_config().pad_token_id)
            return model(input_ids=ids, attention_mask=mask, use_cache=False).logits[:, 0].tolist()

        return in_batches([len(text) for text in texts], 2048, compute)
