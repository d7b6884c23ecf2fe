"""What a model needs to answer beyond its weights and its tokenizer. It is saved beside the adapter."""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .. import MODULES
from ..io.types import Record, RowMapping
from ..tokens.batching import USUAL_LENGTH
from ..train.files import write_json
from .json_grammar import Grammar

PREDICTOR_CONFIG = "predictor_config.json"


@dataclass
class PredictorConfig:
    """It holds what most training rows share, such as their system prompt, and never a row."""

    predictor: str  # The name of its class.
    base_model: str
    revision: str | None = None  # The commit of the base model.
    quantization: dict[str, object] = field(default_factory=dict)  # For BitsAndBytesConfig.
    model_kwargs: dict[str, object] = field(default_factory=dict)  # Changes to the base model's config.
    eager_attention: bool = False
    overflows_in_float16: bool = False
    columns: RowMapping | None = None  # How the training file's columns became a prompt.
    pairs: bool = False  # Whether an input is two texts.
    system_prompt: str = ""
    tools: list[Record] | None = None
    template_kwargs: dict[str, object] | None = None  # None where the model reads no chat template.
    max_length: int = USUAL_LENGTH
    max_new_tokens: int = 256  # For a first try. An answer that is cut off gets more.
    greedy: bool = True  # Otherwise answers are written as chats are, by generation_config.json.
    do_sample: bool | None = None  # In place of that file's.
    labels: list[str] = field(default_factory=list)  # What a written answer is held to.
    grammar: Grammar | None = None  # The same for JSON.
    calls_tools: bool = False
    image_prompt: str | None = None
    resolution: int | None = None

    def save(self, adapter: Path) -> None:
        write_json(adapter / PREDICTOR_CONFIG, asdict(self))

    @classmethod
    def read(cls, adapter: Path) -> "PredictorConfig":
        saved = dict(json.loads((adapter / PREDICTOR_CONFIG).read_bytes()))
        if unknown := saved.keys() - cls.__dataclass_fields__.keys():
            raise ValueError(
                f"{min(unknown)!r} is unknown. If a later release saved it, use that one's lora_kit."
            )
        config = cls(**saved)
        is_known = config.predictor in MODULES and re.fullmatch(r"\w+Predictor", config.predictor)
        if not is_known or (config.columns and not config.columns[0].startswith("from_")):
            raise ValueError(f"{PREDICTOR_CONFIG} names a predictor or a reader that does not exist.")
        return config
