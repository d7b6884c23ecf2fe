"""How a task's rows become tokens in the app, with the helper that its notebook carries."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from ..helpers.tokens.encoders import Encoder
from ..recipe import Problem
from .lengths import Lengths
from .records import Shape, Source
from .tokenizer import LightTokenizer


class Encoding(NamedTuple):
    """The options that decide a row's tokens."""

    chat_template: str
    tokenizer_arguments: tuple[tuple[str, str], ...]
    thinking: bool
    train_on: str
    system_prompt: str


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
