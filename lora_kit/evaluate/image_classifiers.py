"""The classifiers for one label, several labels and a number, reading an image in place of a text."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import torch
from PIL import Image
from transformers import PreTrainedModel

from ..io.types import Row
from ..media.images import open_image
from ..media.store import MediaStore
from ..tokens.labelled_images import has_one_image, image_of
from .classifiers import Classifier, LabelClassifier, MultiLabelClassifier, Regressor
from .metric import Answer

MAX_KEPT_PIXELS = 500_000_000  # 2 GB of RAM. Decoding a photo takes longer than training on it.


class ImageClassifier(Classifier):
    """Its `tokenizer` is the model's image processor. Set `store` to the one that holds the rows' images."""

    reads_text = False
    store: MediaStore

    @cached_property
    def kept(self) -> dict[str, Image.Image]:
        return {}

    def resized(self, key: str) -> Image.Image:
        """The processor would resize it in the same way."""
        if key in self.kept:
            return self.kept[key]
        width, height = self.tokenizer.size["width"], self.tokenizer.size["height"]
        image = open_image(self.store.files[key]).resize((width, height), self.tokenizer.resample)
        if len(self.kept) * width * height < MAX_KEPT_PIXELS:
            self.kept[key] = image
        return image

    def pixels(self, keys: Sequence[str]) -> torch.Tensor:
        return self.tokenizer(list(map(self.resized, keys)), return_tensors="pt").pixel_values

    def collate(self, items: Sequence[Mapping[str, str]]) -> dict[str, torch.Tensor]:
        """For the trainer, whose rows name each image by its key."""
        labels = torch.tensor([item["labels"] for item in items])
        return {"pixel_values": self.pixels([item["image"] for item in items]), "labels": labels}

    def count_tokens(self, patch: int) -> int:
        return 1 + (self.tokenizer.size["width"] // patch) * (self.tokenizer.size["height"] // patch)

    def shown(self, row: Row) -> list[str]:
        return [image_of(row)["name"]]

    def identify(self, row: Row) -> tuple[str, ...]:
        return (image_of(row)["key"],)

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


class ImageLabelClassifier(ImageClassifier, LabelClassifier):
    """Gives each image one label."""


class ImageMultiLabelClassifier(ImageClassifier, MultiLabelClassifier):
    """Gives each image any number of labels."""


class ImageRegressor(ImageClassifier, Regressor):
    """Gives each image a number."""


IMAGE_CLASSIFIERS: Mapping[str, type[ImageLabelClassifier | ImageMultiLabelClassifier | ImageRegressor]] = {
    "single_label_classification": ImageLabelClassifier,
    "multi_label_classification": ImageMultiLabelClassifier,
    "regression": ImageRegressor,
}
