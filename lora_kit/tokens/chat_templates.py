"""Chat templates for a model that has none, or should not use its own."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

# Answers end with the model's own end token, because a base model has never learned to write <|im_end|>.
CHATML = (
    "{% if tools %}<|im_start|>system\nTools: {{ tools | tojson }}<|im_end|>\n{% endif %}"
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}"
    "{% for call in message.tool_calls or [] %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}"
    "{{ eos_token if message.role == 'assistant' else '<|im_end|>' }}\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
# No markers at all: the answer continues the prompt.
PLAIN = (
    "{% for message in messages %}{{ message.content }}{{ '\\n\\n' if message.role == 'system' }}"
    "{{ eos_token if message.role == 'assistant' and not message.content.rstrip().endswith(eos_token) }}"
    "{% endfor %}"
)


END_OF_DEFAULTS = (
    "{# The model's own template follows. #}\n"  # A saved template has a run's defaults above this.
)


def without_defaults(template: str | None) -> str | None:
    """An adapter's template without the system prompt and the thinking switch of the run that saved it."""
    return template and template.rpartition(END_OF_DEFAULTS)[2]


def use_template(tokenizer: PreTrainedTokenizerBase, template: str) -> None:
    """Give the tokenizer this chat template, after its start token if it adds one."""
    adds_bos = tokenizer("a")["input_ids"] != tokenizer("a", add_special_tokens=False)["input_ids"]
    tokenizer.chat_template = "{{ bos_token }}" + template if adds_bos and tokenizer.bos_token else template


def ensure_template(tokenizer: PreTrainedTokenizerBase) -> None:
    """Give the tokenizer ChatML, unless it has a chat template."""
    if not tokenizer.chat_template:
        use_template(tokenizer, CHATML)
