"""A model's tokenizer and chat template without transformers, which would import torch."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import jinja2
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from lora_kit.tokens.chat_templates import CHATML, PLAIN, use_template
from lora_kit.tokens.encoders import TRAINING_DAY

from ..catalog.hub_models import hub_file
from ..catalog.patience import gave_up_waiting
from .cache import remembered

if TYPE_CHECKING:
    from tokenizers import Tokenizer


class _GenerationTag(Extension):
    """Some templates mark answers with {% generation %}. It does not change the text."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[jinja2.nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


@remembered(16)
def _compile(template: str) -> jinja2.Template:
    sandbox = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, loopcontrols]
    )
    sandbox.filters["tojson"] = lambda value, ensure_ascii=False, **options: json.dumps(
        value, ensure_ascii=ensure_ascii, **options
    )
    sandbox.globals.update(raise_exception=_refuse, strftime_now=TRAINING_DAY.strftime)
    return sandbox.from_string(template)


@dataclass(eq=False)
class LightTokenizer:
    """The part of transformers' tokenizer interface that lora_kit.tokens.encoders uses."""

    backend: "Tokenizer"
    special_tokens: dict[str, str]
    chat_template: str | None
    model_stop_ids: list[int]  # Where the model's own generation settings end an answer.

    @property
    def eos_token(self) -> str | None:
        return self.special_tokens.get("eos_token")

    @property
    def bos_token(self) -> str | None:
        return self.special_tokens.get("bos_token")

    def __call__(self, text: str, add_special_tokens: bool = True, **_: object) -> dict[str, object]:
        encoding = self.backend.encode(text, add_special_tokens=add_special_tokens)
        return {"input_ids": encoding.ids, "offset_mapping": encoding.offsets}

    def decode(self, ids: list[int]) -> str:
        return self.backend.decode(ids, skip_special_tokens=False)

    def convert_tokens_to_ids(self, token: str) -> int | None:
        return self.backend.token_to_id(token)

    def get_added_vocab(self) -> dict[str, int]:
        return {token.content: index for index, token in self.backend.get_added_tokens_decoder().items()}

    def apply_chat_template(
        self, messages: list[dict[str, object]], tokenize: bool, **variables: object
    ) -> str:
        template = _compile(self.chat_template or "")
        return template.render(messages=messages, documents=None, **self.special_tokens, **variables)

    def unknown_characters(self, text: str) -> str:
        """Those of the text that the vocabulary turns into its unknown token."""
        unknown = self.backend.token_to_id(self.special_tokens.get("unk_token", "<unk>"))
        encoding = self.backend.encode(text, add_special_tokens=False)
        spans = [span for token, span in zip(encoding.ids, encoding.offsets, strict=True) if token == unknown]
        return "".join(dict.fromkeys("".join("".join(text[start:end] for start, end in spans).split())))

    def with_template(self, name: str) -> "LightTokenizer":
        """As model.chat_template says: auto keeps the tokenizer's own, if it has one."""
        changed = replace(self)
        if name == "none":
            use_template(changed, PLAIN)
        elif name == "chatml" or not self.chat_template:
            use_template(changed, CHATML)
        return changed

    def with_arguments(self, arguments: Mapping[str, str]) -> "LightTokenizer":
        """As from_pretrained takes a chat_template and special tokens."""
        tokens = {name: token for name, token in arguments.items() if name.endswith("_token")}
        backend = self.backend
        if fresh := sorted({*tokens.values()} - self.get_added_vocab().keys()):
            backend = type(backend).from_str(backend.to_str())  # The loaded one is shared.
            backend.add_special_tokens(fresh)
        template = arguments.get("chat_template", self.chat_template)
        return LightTokenizer(backend, self.special_tokens | tokens, template, self.model_stop_ids)


def load_tokenizer(model_id: str, revision: str, elsewhere: str = "") -> LightTokenizer | None:
    """The model's, or for that model the one kept `elsewhere`. None when its files cannot be had or read."""
    place = (elsewhere, "main") if elsewhere else (model_id, revision)
    if not (vocabulary := hub_file(*place, "tokenizer.json")):
        return None
    files = (
        vocabulary,
        *(hub_file(*place, name) for name in ("tokenizer_config.json", "chat_template.jinja")),
        *(hub_file(model_id, revision, name) for name in ("generation_config.json", "config.json")),
    )
    if gave_up_waiting():  # A chat template that is only late must not pass for none.
        return None
    return _read_tokenizer(files, tuple(file.stat().st_mtime_ns for file in files if file))


@remembered(4)
def _read_tokenizer(files: tuple[Path | None, ...], _modified: tuple[int, ...]) -> LightTokenizer | None:
    from tokenizers import Tokenizer

    try:
        vocabulary, settings_text, template, generation, config_text = (
            file.read_text(encoding="utf-8") if file else "" for file in files
        )
        settings, backend = json.loads(settings_text or "{}"), Tokenizer.from_str(vocabulary)
        stops = json.loads(generation or "{}").get("eos_token_id")
        template = template or settings.get("chat_template")
        if isinstance(template, list):
            template = {entry["name"]: entry["template"] for entry in template}["default"]
        named = {name: token for name, token in settings.items() if name.endswith("_token")}
        tokens = {
            name: token["content"] if isinstance(token, dict) else token for name, token in named.items()
        }
        if not tokens.get("eos_token"):  # Older models leave it to their tokenizer's class.
            ids = {
                name: json.loads(config_text or "{}").get(f"{name}_id") for name in ("bos_token", "eos_token")
            }
            tokens |= {name: backend.id_to_token(at) for name, at in ids.items() if isinstance(at, int)}
    except Exception:  # The tokenizers library raises nothing narrower.
        return None
    backend.no_truncation()
    backend.no_padding()
    special = {name: token for name, token in tokens.items() if isinstance(token, str)}
    stop_ids = stops if isinstance(stops, list) else [] if stops is None else [stops]
    usable = "eos_token" in special or backend.token_to_id("[SEP]") is not None  # BERT has no end token.
    return LightTokenizer(backend, special, template, stop_ids) if usable else None
