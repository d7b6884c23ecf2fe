"""The predictor that answers about images."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Self

from peft import PeftModel
from transformers import AutoImageProcessor, PreTrainedModel

from ..io.types import Message
from ..media.images import check_image
from ..media.store import MediaStore
from ..tokens.image_encoder import ImageEncoder
from ..tokens.image_layouts import image_layout
from ..train.vision import Tower
from .config import PredictorConfig
from .media import MediaPredictor
from .predictor import Answers, Input, saved_tokenizer
from .text import TextPredictor


class ImagePredictor(MediaPredictor, TextPredictor):
    """Answers about an image's path, or about a tuple of them together. `prompt` replaces that of training."""

    loader = "AutoModelForImageTextToText"
    takes = "image"
    packages = ("pillow", "pi-heif")

    def __init__(
        self, model: PreTrainedModel, config: PredictorConfig, encoder: ImageEncoder, tower: Tower
    ) -> None:
        super().__init__(model, config, encoder, tower.inputs)
        self.media = tower.store

    @classmethod
    def open(cls, model: PeftModel, config: PredictorConfig, adapter: Path, media: MediaStore | None) -> Self:
        if not config.resolution:
            raise ValueError("it does not say at which resolution it was trained. Pass resolution=...")
        layout = image_layout(model.config.to_dict(), config.resolution)
        processor = AutoImageProcessor.from_pretrained(
            adapter, backend="pil", trust_remote_code=False, **layout.options
        )
        encoder = ImageEncoder(
            saved_tokenizer(adapter, config), layout, "last", **config.template_kwargs or {}
        )
        media = media or MediaStore(partial(check_image, resolution=config.resolution))
        return cls(model, config, encoder, Tower(processor, layout, media))

    @property
    def has_chat(self) -> bool:
        return False

    def __call__(  # type: ignore[override]
        self, *images: Input | Iterable[Input], prompt: str | None = None, details: bool = False
    ) -> Answers:
        if (prompt := self.config.image_prompt if prompt is None else prompt) is None:
            raise ValueError("This model has no one prompt of its own. Pass prompt=...")

        def messages_for(asked: Input) -> list[Message]:
            [message] = self.messages_for(asked)
            return [message | {"content": message["content"] + prompt}]

        return self.answer(images[0] if len(images) == 1 else images, details, messages_for)  # type: ignore[arg-type]
