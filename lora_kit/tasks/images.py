"""Learning to answer about images."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from peft import PeftModel
from transformers import PreTrainedModel

from ..evaluate.evaluators import TextEvaluator
from ..evaluate.image_answers import image_evaluator
from ..infer.config import PredictorConfig
from ..infer.images import ImagePredictor
from ..io.answer_kinds import AnswerKind
from ..io.rows import first_prompt
from ..io.types import Media, Row
from ..media.images import open_image
from ..media.store import MEDIA_MARK, media_of
from ..runtime.preflight import Environment
from ..runtime.process import is_script
from ..tokens.encoders import Tokens
from ..tokens.image_encoder import ImageEncoder, shorten_around_images
from ..tokens.media_ids import media_in
from ..tokens.sequences import colour_sequence, whole_answers
from ..train.processors import save_processor
from ..train.vision import Tower
from .media import MediaTask


class ImageTask(MediaTask):
    """Chats with images. `tower` turns those into what the language model reads."""

    encoder: ImageEncoder
    predictor_class = ImagePredictor
    pipeline_tag = "image-text-to-text"
    messages_in_parts = True

    def __init__(
        self,
        env: Environment,
        encoder: ImageEncoder,
        tower: Tower,
        train_rows: list[Row],
        eval_rows: list[Row],
        kind: AnswerKind,
        rate_scale: float = 1,
    ) -> None:
        super().__init__(env, encoder, train_rows, eval_rows, kind, rate_scale=rate_scale)
        self.tower = tower

    def cut(self, items: list[Tokens], name: str) -> list[Tokens]:
        whole = whole_answers(items, self.limit, self.kind, name)
        return shorten_around_images(whole, self.encoder, self.limit, name)

    def show(self, item: Tokens) -> None:
        if not is_script():
            from IPython.display import display

            for image in media_in(item["input_ids"]):
                shown = open_image(self.tower.store.files[image["key"]])
                shown.thumbnail((400, 400))
                display(shown)
        print(self.encoder.abridge(colour_sequence(item, self.encoder)))

    def identity(self) -> tuple[object, ...]:
        return (self.encoder.layout,)

    def log_probs(self, model: PreTrainedModel, sequences: list[Tokens]) -> list[float]:
        return self.tower.log_probs(model, sequences)

    def evaluator(self) -> TextEvaluator:
        return image_evaluator(self.evaluator_class())(self.encoder, self.train_rows, self.max_length)

    def save(self, model: PeftModel, adapter: Path) -> None:
        super().save(model, adapter)
        save_processor(self.encoder.layout, self.env.model_id, self.env.revision, adapter)

    def card_details(self) -> dict[str, object]:
        return {"resolution": self.encoder.layout.resolution}

    def predictor_config(self, model: PreTrainedModel) -> PredictorConfig:
        [(prompt, count)] = Counter(map(prompt_of, self.train_rows)).most_common(1)
        usual = prompt if 2 * count > len(self.train_rows) else None  # A question of a few rows is theirs.
        return replace(
            super().predictor_config(model), image_prompt=usual, resolution=self.encoder.layout.resolution
        )

    def predictor(self, model: PreTrainedModel) -> ImagePredictor:
        return ImagePredictor(model, self.predictor_config(model), self.encoder, self.tower)

    def example(self) -> tuple[list[Media], str]:
        """The images of a row, and its prompt."""
        row = self.example_row()
        return media_of(row["messages"][:2]), prompt_of(row)


def prompt_of(row: Row) -> str:
    return first_prompt(row).replace(MEDIA_MARK, "")
