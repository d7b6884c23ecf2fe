"""A trained model with all that it needs to answer. Measuring, the notebook and your own program all ask one."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Self

import torch
from peft import PeftModel
from transformers import AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase

from ..evaluate.metric import Answer
from ..io.types import Media, Message, Row
from ..media.store import MediaStore
from ..tokens.chat_templates import without_defaults
from ..train.adapters import find_tokenizer
from ..train.models import evaluating
from .config import PredictorConfig

Input = str | Path | Media | tuple[str | Path | Media, ...]
Answers = str | Answer | list[str] | list[Answer]


class Predictor(ABC):
    """Call it with one input for one answer, or with a list for a list. `details=True` gives each as an Answer."""

    loader = "AutoModelForCausalLM"  # The name of transformers' class for the base model.
    takes = "text"  # Or "image" or "audio".
    one_input: tuple[type, ...] = (str, tuple)  # Anything else holds several.
    packages: tuple[str, ...] = ()  # Those that it needs, beyond what all do.
    has_index = False  # Whether it answers from passages, which the adapter does not hold.
    media: MediaStore | None = None
    adapter: Path  # Where load() found it.

    def __init__(self, model: PreTrainedModel, config: PredictorConfig) -> None:
        # A notebook must be able to let go of its model, so only one that load() made is held.
        self.model_reference, self.own_model = weakref.ref(model), None
        self.config = config

    @classmethod
    @abstractmethod
    def open(cls, model: PeftModel, config: PredictorConfig, adapter: Path, media: MediaStore | None) -> Self:
        """With the tokenizer and the other files of a saved adapter."""

    @classmethod
    def base_arguments(cls, adapter: Path) -> dict[str, object]:
        """More for the base model's from_pretrained."""
        return {}

    @classmethod  # noqa: B027
    def prepare_base(cls, base: PreTrainedModel, adapter: Path) -> None:
        """Ready a base model that was just loaded."""

    def open_extras(self, source: str | Path) -> None:  # noqa: B027
        """Read what lies beside the adapter, in the folder or the zip that it came from."""

    def identity(self) -> str:
        """What decides its answers, beyond the adapter and the config."""
        return ""

    def more_columns(self, prompts: Sequence[str]) -> dict[str, list[str]]:
        """What a file of answers has beside each answer. A prompt that could not be made is empty."""
        return {}

    @abstractmethod
    def predict(self, rows: Sequence[Row], cap: int | None = None) -> list[Answer]:
        """An answer in place of each row's own. With `cap`, one of more tokens stays cut off."""

    @property
    def model(self) -> PreTrainedModel:
        if (model := self.model_reference()) is None or "is_unloaded" in vars(model):
            raise RuntimeError("Run the cell under “Use it” again: the saved adapter is no longer loaded.")
        return model

    @property
    def has_chat(self) -> bool:
        return False

    def ask(self, conversations: Sequence[Row]) -> list[Answer]:
        """One that has no system message or tools of its own gets those of training."""
        rows = []
        for each in conversations:
            row: Row = {
                "messages": [*self.opened(each["messages"]), {"role": "assistant", "content": "answer"}]
            }
            rows.append(row | {"tools": tools} if (tools := each.get("tools", self.config.tools)) else row)
        with evaluating(model := self.model, model.config.dtype or torch.float32):
            return self.predict(rows)

    def opened(self, messages: list[Message]) -> list[Message]:
        if not self.config.system_prompt or (messages and messages[0]["role"] == "system"):
            return messages
        return [{"role": "system", "content": self.config.system_prompt}, *messages]

    def messages_for(self, asked: Input) -> list[Message]:
        """A text, or a tuple for a pair of them."""
        texts = asked if isinstance(asked, tuple) else (asked,)
        if len(texts) > 2 or not all(isinstance(text, str) for text in texts):
            raise TypeError(f"{asked!r:.100} is not a text. Give several inputs as a list.")
        return [{"role": "user", "content": str(text)} for text in texts]

    def __call__(self, inputs: Input | Iterable[Input], details: bool = False) -> Answers:
        return self.answer(inputs, details, self.messages_for)

    def answer(
        self, inputs: Input | Iterable[Input], details: bool, messages_for: Callable[[Input], list[Message]]
    ) -> Answers:
        is_one = isinstance(inputs, self.one_input) or not isinstance(inputs, Iterable)
        asked = [inputs] if is_one else inputs
        answers = self.ask([{"messages": messages_for(each)} for each in asked])  # type: ignore[arg-type,union-attr]
        shown = answers if details else texts_of(answers)
        return shown[0] if is_one else shown


def texts_of(answers: Sequence[Answer]) -> list[str]:
    """The answers' texts. Their notes are printed."""
    for note in {answer.note for answer in answers} - {""}:
        print("⚠️", note)
    return [answer.text for answer in answers]


def saved_tokenizer(adapter: Path, config: PredictorConfig) -> PreTrainedTokenizerBase:
    """With the template of training. The system prompt that was built into the saved one is in `config`."""
    tokenizer = AutoTokenizer.from_pretrained(
        find_tokenizer(adapter, config.base_model), trust_remote_code=False
    )
    tokenizer.chat_template = without_defaults(tokenizer.chat_template)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return tokenizer
