"""A chat template that needs no arguments to prompt the model as training did."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from jinja2 import TemplateError
from tokenizers import AddedToken

from ..tokens.chat_templates import END_OF_DEFAULTS
from ..tokens.encoders import PROBE, with_training_day

TemplateOptions = Mapping[str, object]


class ChatTokenizer(Protocol):
    """What the export uses of transformers' tokenizer."""

    chat_template: str | None
    bos_token: str
    bos_token_id: int | None
    eos_token_id: int
    added_tokens_decoder: dict[int, AddedToken]

    def apply_chat_template(self, conversation: list[dict[str, str]], **options: object) -> str: ...
    def get_chat_template(self) -> str: ...
    def encode(self, text: str) -> list[int]: ...
    def convert_ids_to_tokens(self, ids: list[int]) -> list[str]: ...


def jinja_literal(value: object) -> str:
    """Written so that both Jinja and llama.cpp read it, which knows only the simplest escapes."""
    if not isinstance(value, str):
        return json.dumps(value).replace("null", "none")
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\0": ""})
    # Ollama and llama.cpp search a template's source for marks such as <think>, so a text holds none whole.
    parts = [f'"{part.translate(escapes)}"' for part in re.split(r"(?<=[<\[{])", value)]
    return parts[0] if len(parts) == 1 else f"([{', '.join(parts)}] | join)"


def has_system_role(tokenizer: ChatTokenizer, options: TemplateOptions) -> bool:
    chat = [{"role": "system", "content": PROBE}, {"role": "user", "content": "Hello"}]
    try:
        return PROBE in tokenizer.apply_chat_template(chat, tokenize=False, **options)
    except TemplateError:
        return False


def template_as_trained(
    tokenizer: ChatTokenizer,
    system_prompt: str | None,
    options: TemplateOptions,
    *,
    fixed: bool = True,
    in_parts: bool = False,
) -> str:
    """The Jinja template with the run's system prompt, thinking switch and date built in.

    A request cannot change `fixed` options: Ollama 0.30 and later ask every model to think.
    The templates of vision models take a message `in_parts`.
    """
    if not tokenizer.chat_template:
        return ""
    lines = []
    for name, value in options.items():
        unless_given = "" if fixed else f" if {name} is undefined else {name}"
        lines.append(f"{{% set {name} = {jinja_literal(value)}{unless_given} %}}")
    if "date_string" in tokenizer.chat_template:  # llama.cpp passes today's, and training passed none.
        lines.append("{% set date_string = never_defined %}")
    if system_prompt:
        content = jinja_literal(system_prompt)
        if in_parts:
            content = '[{"type": "text", "text": ' + content + "}]"
        lines += [
            '{% if messages and messages[0]["role"] not in ["system", "developer"] %}',
            '{% set messages = [{"role": "system", "content": ' + content + "}] + messages %}",
            "{% endif %}",
        ]
    # As in training, the system prompt then opens the first message.
    if not in_parts and not has_system_role(tokenizer, options):
        opened = '{"role": "user", "content": messages[0]["content"] ~ "\\n\\n" ~ messages[1]["content"]}'
        lines += [
            '{% if messages | length > 1 and messages[0]["role"] == "system" %}',
            "{% set messages = [" + opened + "] + messages[2:] %}",
            "{% endif %}",
        ]
    defaults = "".join(f"{line}\n" for line in lines) + ("" if fixed else END_OF_DEFAULTS)
    return defaults + with_training_day(tokenizer.get_chat_template())


def save_template(
    folder: Path,
    tokenizer: ChatTokenizer,
    system_prompt: str,
    options: TemplateOptions,
    in_parts: bool = False,
) -> None:
    """Make the run's prompt format the default of the adapter or merged model in `folder`."""
    if template := template_as_trained(tokenizer, system_prompt, options, fixed=False, in_parts=in_parts):
        (folder / "chat_template.jinja").write_text(template, encoding="utf-8")
