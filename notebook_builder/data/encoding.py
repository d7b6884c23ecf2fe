"""How a task's rows become tokens in the app, with the code that its notebook carries."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from lora_kit.tokens.encoders import Encoder
from lora_kit.tokens.image_layouts import ImageLayout

from ..catalog.model_facts import ModelFacts
from ..recipe import Problem, Recipe
from .lengths import Lengths
from .records import Shape, Source
from .selection import Selection
from .tokenizer import LightTokenizer


class MediaEncoding(NamedTuple):
    """What decides the tokens of an image or an audio clip. `choices` holds each auto's key, value and reason."""

    layout: ImageLayout | None = None
    template: str = ""  # The processor's chat template, where that is not the tokenizer's.
    language: str | None = None  # None for a model that knows only English; auto leaves it to the notebook.
    tokens: int = 0  # Of each image, where all have as many and the model reads nothing else.
    choices: tuple[tuple[str, int | str, str], ...] = ()


class Encoding(NamedTuple):
    """The options that decide a row's tokens."""

    chat_template: str
    tokenizer_arguments: tuple[tuple[str, str], ...]
    thinking: bool
    train_on: str
    system_prompt: str
    media: MediaEncoding | None = None


class Encoded(NamedTuple):
    """A source's rows once they have been through an encoder."""

    source: Source
    encoder: Encoder
    lengths: Lengths
    own_template: bool  # False: the model has no chat template, and was given one.
    system_prompt: str


class TaskEncoder(NamedTuple):
    # None for a shape that it cannot encode. Raises ValueError for a chat template that does not render.
    make: Callable[[LightTokenizer, Encoding, Shape | None], Encoder | None]
    check: Callable[[Encoded], Iterable[Problem]]
    settle: Callable[[Recipe, ModelFacts, Selection], MediaEncoding | None] | None = None
    reads_text: bool = True  # Without, the model has no tokenizer.
