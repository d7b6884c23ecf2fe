"""Learning a label, several labels or a number for each image, with a head on an image encoder."""

from dataclasses import replace

import torch
from torch.nn.functional import affine_grid, grid_sample
from transformers import AutoConfig, BaseImageProcessor, PreTrainedModel, Trainer

from ..evaluate.image_classifiers import IMAGE_CLASSIFIERS, ImageLabelClassifier, ImageRegressor
from ..infer.config import PredictorConfig
from ..infer.image_classifiers import ImageClassificationPredictor
from ..io.targets import Targets
from ..io.types import Media, Row
from ..media.store import MediaStore
from ..runtime.preflight import Environment
from ..runtime.process import is_script
from ..tokens.labelled_images import has_one_image, image_of
from ..train.heads import prepare_head, start_from_shares
from ..train.schedule import steps_for_head
from .classification import ClassificationTask, Item
from .task import Task


class ImageClassificationTask(ClassificationTask):
    """Images from `store`, with their `targets`. The `processor` must resize to a fixed height and width.

    In training, each image is shifted, scaled, turned and sheared at random, each by up to `augmentation`.
    """

    classifier: ImageLabelClassifier | ImageRegressor
    classifiers = IMAGE_CLASSIFIERS
    predictor_class = ImageClassificationPredictor
    pipeline_tag = "image-classification"

    def __init__(
        self,
        env: Environment,
        processor: BaseImageProcessor,
        store: MediaStore,
        train_rows: list[Row],
        eval_rows: list[Row],
        targets: Targets,
        augmentation: float = 0,
        class_weights: bool = False,
    ) -> None:
        if others := sum(not has_one_image(row) for row in (*train_rows, *eval_rows)):
            raise RuntimeError(f"{others:,} rows have several images or none. Use the method sft for those.")
        super().__init__(env, processor, train_rows, eval_rows, targets, class_weights)
        self.classifier.store, self.augmentation = store, augmentation
        config = AutoConfig.from_pretrained(env.model_id, revision=env.revision)
        self.tokens = self.classifier.count_tokens(config.patch_size)

    def encode(self, row: Row) -> Item:
        """The key is the image's checksum, so other images make another run."""
        return {"image": image_of(row)["key"], "labels": self.targets.value_of(row)}

    def length_of(self, item: Item) -> int:
        return self.tokens

    def steps_needed(self) -> dict[str, int]:
        return steps_for_head(len(self.train_rows), encoder=True)

    def cut(self, items: list[Item], name: str) -> list[Item]:
        known = [item for item in items if item["labels"] is not None]
        print(f"{name}: {len(known):,} images of {self.tokens:,} tokens each.")
        return known

    def show(self, item: Item) -> None:
        if not is_script():
            from IPython.display import display

            display(self.classifier.resized(str(item["image"])))
        print(f"\033[32m{self.targets.expected(self.train_rows[0])}\033[0m")

    def prepare_model(self, model: PreTrainedModel) -> None:
        Task.prepare_model(self, model)
        prepare_head(model, pooling=None)
        start_from_shares(model, self.targets)
        amount = self.augmentation
        model.base_model.embeddings.register_forward_pre_hook(
            lambda layer, given: (warp(given[0], amount), *given[1:]) if layer.training and amount else None
        )

    def embeds(self) -> bool:
        return True

    def limit_reading(self, model: PreTrainedModel) -> None:
        """An image is always read whole."""

    def worst_batch(self, trainer: Trainer, size: int) -> torch.Tensor:
        pixels = self.classifier.pixels([image_of(self.train_rows[0])["key"]] * size)
        return trainer.model(pixel_values=pixels.to(trainer.args.device)).logits.sum()

    def identity(self) -> tuple[object, ...]:
        return (*super().identity(), self.augmentation, self.tokenizer.to_dict())

    def predictor_config(self, model: PreTrainedModel) -> PredictorConfig:
        return replace(super().predictor_config(model), image_prompt="")

    def example(self) -> Media:
        return image_of(self.example_row())

    def card_details(self) -> dict[str, object]:
        return {"resolution": self.tokenizer.size["height"], "augmentation": self.augmentation}


def warp(pixels: torch.Tensor, amount: float) -> torch.Tensor:
    """A random affine map for each image. None is mirrored or recoloured, since that may change its label."""
    noise = torch.empty(len(pixels), 2, 3, device=pixels.device).uniform_(-amount, amount)
    with torch.autocast(pixels.device.type, enabled=False):
        grid = affine_grid(torch.eye(2, 3, device=pixels.device) + noise, pixels.shape, align_corners=False)
        return grid_sample(pixels.float(), grid, padding_mode="border", align_corners=False).to(pixels.dtype)
