"""What goes wrong between a model's chat template and the user's conversations."""

from collections.abc import Iterator, Mapping
from typing import cast

from ..helpers.reading.types import Message
from ..helpers.tokens.encoders import ExchangeEncoder
from ..recipe import Fix, Problem
from .encoding import Encoded
from .lengths import messages_of
from .row_checks import list_numbers
from .source import Source
from .tokenizer import LightTokenizer

USE_CHATML = Fix("Use ChatML", {"model.chat_template": "chatml"})


def check_vocabulary(tokenizer: LightTokenizer, arguments: Mapping[str, str]) -> Iterator[Problem]:
    for name, token in arguments.items():
        if name.endswith("_token") and tokenizer.convert_tokens_to_ids(token) is None:
            message = (
                f"The {name} {token!r:.60} is not in the vocabulary, so the model has no weights for it."
            )
            yield Problem("error", "model.tokenizer_kwargs", f"{message} Choose a token that it has.")


def check_chat_template(encoded: Encoded) -> Iterator[Problem]:
    source, encoder, lengths, own_template, system_prompt = encoded
    if source.shape == "text":
        if system_prompt:
            yield Problem(
                "warning", "data.system_prompt", "Plain text has no place for it, so it is not used."
            )
        return
    tokenizer = encoder.tokenizer
    for reason, numbers in lengths.lost.items():
        where = list_numbers(numbers, source.unit)
        message = f"In {where}, {reason}. Choose a model whose template holds it, or ChatML."
        yield Problem("error", "model.chat_template", message, (USE_CHATML,))
    for reason, numbers in lengths.refused.items():
        where = list_numbers(numbers, source.unit)
        if lengths.sequences:
            yield Problem("warning", "data.source", f"Left out of training, because {reason}: {where}.")
        else:
            remove = (Fix("Remove the system prompt", {"data.system_prompt": ""}),) if system_prompt else ()
            message = f"No row can be trained. For {where}, {reason}."
            yield Problem("error", "data.source", message, (*remove, USE_CHATML))
    unstopped = sorted({sequence.number for sequence in lengths.sequences if sequence.last_stop < 0})
    if unstopped and source.shape != "prompts":
        where = list_numbers(unstopped, source.unit)
        message = (
            f"No stop token is trained in {where}. If that is most rows, the model will not learn to stop."
        )
        yield Problem("warning", "model.chat_template", message, (USE_CHATML,))
    if not own_template:
        message = f"The model has none, so it gets ChatML. Answers end with its own {encoder.stop_token}."
        yield Problem("notice", "model.chat_template", message)
    elif encoder.stop_token != tokenizer.eos_token and encoder.stop_ids[0] not in tokenizer.model_stop_ids:
        message = (
            f"Its template ends answers with {encoder.stop_token}, which the model itself does not stop at. "
            "If it is a base model it has never learned that token, and may never stop: choose chatml."
        )
        yield Problem("warning", "model.chat_template", message, (USE_CHATML,))
    if source.shape == "messages" and len(lengths.sequences) > 1.1 * lengths.rows:
        message = (
            "This model's template rewrites earlier answers as a chat goes on, so each answer is trained "
            f"in a sequence of its own: {len(lengths.sequences) / lengths.rows:.1f} a row."
        )
        yield Problem(
            "notice", "data.train_on", message, (Fix("Train only the last", {"data.train_on": "last"}),)
        )
    if isinstance(encoder, ExchangeEncoder):
        yield from _check_reasoning(source, encoder)


def _check_reasoning(source: Source, encoder: ExchangeEncoder) -> Iterator[Problem]:
    template, thinking = encoder.tokenizer.chat_template, encoder.template_kwargs["enable_thinking"]
    answers = [
        message for row in source.rows[:200] for message in messages_of(row) if message["role"] == "assistant"
    ]
    fields = {
        name for name in ("reasoning_content", "thinking") if any(name in message for message in answers)
    }
    for name in sorted(fields):
        reasoned = cast(Message, {"role": "assistant", "content": "!", name: "Let me see"})
        if "Let me see" not in encoder.render([{"role": "user", "content": "?"}, reasoned]):
            message = f"The chat template leaves out the answers' {name}, so that reasoning is not trained."
            yield Problem("warning", "model.chat_template", message)
            fields.remove(name)
    reasons = bool(fields) or any("</think>" in message["content"] for message in answers)
    if "enable_thinking" not in template:
        if thinking:
            yield Problem("notice", "model.enable_thinking", "This chat template has no such switch.")
    elif reasons != thinking and source.shape != "prompts":  # With rewards, the model writes its own.
        message = (
            "Your answers hold reasoning, but the prompts will tell the model not to think."
            if reasons
            else "Your answers hold no reasoning, so the model will learn to skip its thinking."
        )
        fix = Fix(f"Turn thinking {'on' if reasons else 'off'}", {"model.enable_thinking": reasons})
        yield Problem("warning", "model.enable_thinking", message, (fix,))
