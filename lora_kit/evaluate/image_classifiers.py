"""The classifiers for one label, several labels and a number, reading an image in place of a text."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import torch
from PIL import Image

from ..infer.image_classifiers import ImageHead
from ..io.types import Row
from ..tokens.labelled_images import image_of
from .classifiers import Classifier, LabelClassifier, MultiLabelClassifier, Regressor

MAX_KEPT_PIXELS = 500_000_000  # 2 GB of RAM. Decoding a photo takes longer than training on it.


class ImageClassifier(ImageHead, Classifier):
    """It keeps the images that it has resized, for the next epoch."""

    reads_text = False

    @cached_property
    def kept(self) -> dict[str, Image.Image]:
        return {}

    def resized(self, key: str) -> Image.Image:
        image = self.kept.get(key) or super().resized(key)
        if len(self.kept) * image.width * image.height < MAX_KEPT_PIXELS:
            self.kept[key] = image
        return image

    def collate(self, items: Sequence[Mapping[str, str]]) -> dict[str, torch.Tensor]:
        """For the trainer, whose rows name each image by its key."""
        labels = torch.tensor([item["labels"] for item in items])
        return {"pixel_values": self.pixels([item["image"] for item in items]), "labels": labels}

    def shown(self, row: Row) -> list[str]:
        return [image_of(row)["name"]]

    def identify(self, row: Row) -> tuple[str, ...]:
        return (image_of(row)["key"],)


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
