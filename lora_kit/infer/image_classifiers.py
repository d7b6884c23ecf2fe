"""The predictor of a classification head on an image encoder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import torch
from peft import PeftModel
from PIL import Image
from transformers import AutoImageProcessor, PreTrainedModel

from ..evaluate.metric import Answer
from ..io.types import Row
from ..media.images import check_image, open_image
from ..media.store import MediaStore
from ..tokens.labelled_images import has_one_image, image_of
from .classifiers import ClassificationPredictor, Head
from .config import PredictorConfig
from .media import MediaPredictor


class ImageHead(Head):
    """Its `tokenizer` is the model's image processor. Set `store` to the one that holds the rows' images."""

    store: MediaStore

    def resized(self, key: str) -> Image.Image:
        """The processor would resize it in the same way."""
        size = self.tokenizer.size["width"], self.tokenizer.size["height"]
        return open_image(self.store.files[key]).resize(size, self.tokenizer.resample)

    def pixels(self, keys: Sequence[str]) -> torch.Tensor:
        return self.tokenizer(list(map(self.resized, keys)), return_tensors="pt").pixel_values

    def count_tokens(self, patch: int) -> int:
        return 1 + (self.tokenizer.size["width"] // patch) * (self.tokenizer.size["height"] // patch)

    def logits(self, model: PreTrainedModel, rows: Sequence[Row]) -> torch.Tensor:
        return self.run_model(
            model,
            [self.count_tokens(model.config.patch_size)] * len(rows),
            lambda batch: {"pixel_values": self.pixels([image_of(rows[at])["key"] for at in batch])},
        )

    def answer(self, model: PreTrainedModel, rows: Sequence[Row]) -> list[Answer]:
        answers = map(self.read, self.logits(model, list(filter(has_one_image, rows))))
        refusal = Answer("", "Not answered: this model takes one image a row.")
        return [next(answers) if has_one_image(row) else refusal for row in rows]


class ImageClassificationPredictor(MediaPredictor, ClassificationPredictor):
    """Gives the image at a path its label, its labels or its number."""

    loader = "AutoModelForImageClassification"
    takes = "image"
    packages = ("pillow", "pi-heif")

    @classmethod
    def open(cls, model: PeftModel, config: PredictorConfig, adapter: Path, media: MediaStore | None) -> Self:
        processor = AutoImageProcessor.from_pretrained(adapter, backend="pil", trust_remote_code=False)
        predictor = cls(model, config, head := ImageHead.open(processor, adapter))
        predictor.media = head.store = media or MediaStore(check_image)
        return predictor
