"""Learning to answer about images."""

from pathlib import Path

from peft import PeftModel
from transformers import PreTrainedModel

from ..evaluate.evaluators import TextEvaluator
from ..evaluate.image_answers import (
    ImageJsonResponder,
    ImageLabelResponder,
    ImageResponder,
    image_evaluator,
)
from ..evaluate.metric import Answer
from ..evaluate.responders import Responder
from ..export.card_code import CardCode
from ..infer.assistant import Assistant, texts_of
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
    loader = "AutoModelForImageTextToText"
    pipeline_tag = "image-text-to-text"
    messages_in_parts = True
    card_prompt = "(the prompt of the rows)"  # The model card never holds a row's text.

    def __init__(
        self,
        env: Environment,
        encoder: ImageEncoder,
        tower: Tower,
        train_rows: list[Row],
        eval_rows: list[Row],
        kind: AnswerKind,
        system_prompt: str = "",
        rate_scale: float = 1,
    ) -> None:
        super().__init__(env, encoder, train_rows, eval_rows, kind, system_prompt, rate_scale=rate_scale)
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
        return image_evaluator(self.evaluator_class())(
            self.encoder, self.train_rows, self.max_length, self.tower
        )

    def save(self, model: PeftModel, adapter: Path) -> None:
        super().save(model, adapter)
        save_processor(self.encoder.layout, self.env.model_id, self.env.revision, adapter)

    def usage(self, card: CardCode) -> str:
        return card.for_images(
            self.train_rows, self.system_prompt, self.card_prompt, self.template_kwargs or {}
        )

    def card_details(self) -> dict[str, object]:
        return {"resolution": self.encoder.layout.resolution}

    def responder(self) -> Responder:
        responder = {"labels": ImageLabelResponder, "json": ImageJsonResponder}.get(self.kind, ImageResponder)
        return responder(self.encoder, self.train_rows, self.max_length, self.tower)


class ImageAssistant(Assistant):
    """Asks the saved adapter about images. `images` and `prompt` are those of a held-out row."""

    def __init__(self, model: PeftModel, adapter: Path, task: ImageTask) -> None:
        super().__init__(model, adapter, task)
        self.store, self.tools = task.tower.store, None
        self.images, self.prompt = (
            media_of(self.row["messages"][:2]),
            first_prompt(self.row).replace(MEDIA_MARK, ""),
        )

    def answer(self, *images: str | Media, prompt: str | None = None, details: bool = False) -> str | Answer:
        """One answer about the files with these paths. `details` adds any confidence and note."""
        stored = [each if isinstance(each, dict) else self.store.add_file(each) for each in images]
        content = MEDIA_MARK * len(stored) + (self.prompt if prompt is None else prompt)
        answers = self.ask([[{"role": "user", "content": content, "media": stored}]])
        return answers[0] if details else texts_of(answers)[0]
