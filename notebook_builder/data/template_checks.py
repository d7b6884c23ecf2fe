"""What goes wrong between a model's chat template and the user's conversations."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from lora_kit.io.rows import messages_of
from lora_kit.tokens.encoders import ChatEncoder
from lora_kit.tokens.reasoning import REASONING_FIELDS, holds_reasoning, split_reasoning

from ..recipe import Fix, Problem
from .cache import remembered
from .encoding import Encoded
from .records import Source, about_rows
from .tokenizer import LightTokenizer

USE_CHATML = Fix("Use ChatML", {"model.chat_template": "chatml"})


def check_vocabulary(tokenizer: LightTokenizer, arguments: Mapping[str, str]) -> Iterator[Problem]:
    for name, token in arguments.items():
        if name.endswith("_token") and tokenizer.convert_tokens_to_ids(token) is None:
            message = (
                f"The {name} {token!r:.60} is not in the vocabulary, so the model has no weights for it."
            )
            yield Problem(
                "error",
                "model.tokenizer_kwargs",
                f"{message} Choose a token that it has.",
                code="token_not_in_vocabulary",
            )


def check_chat_template(encoded: Encoded) -> Iterator[Problem]:
    source, encoder, lengths, own_template, system_prompt = encoded
    if source.shape == "text":
        if system_prompt:
            yield Problem(
                "warning",
                "data.system_prompt",
                "Plain text has no place for it, so it is not used.",
                code="system_prompt_not_used",
            )
        return
    tokenizer = encoder.tokenizer
    for reason, numbers in lengths.lost.items():
        where = lengths.name_rows(numbers, source.unit)
        message = f"In {where}, {reason}. Choose a model whose template holds it, or ChatML."
        yield Problem(
            "error",
            "model.chat_template",
            message,
            (USE_CHATML,),
            code="template_loses_message",
            rows=numbers,
        )
    for reason, numbers in lengths.refused.items():
        where = lengths.name_rows(numbers, source.unit)
        if lengths.sequences:
            yield Problem(
                "warning",
                "data.source",
                f"Left out of training, because {reason}: {where}.",
                code="template_refuses_rows",
                rows=numbers,
            )
        else:
            remove = (Fix("Remove the system prompt", {"data.system_prompt": ""}),) if system_prompt else ()
            message = f"No row can be trained. For {where}, {reason}."
            yield Problem("error", "data.source", message, (*remove, USE_CHATML), code="template_refuses_all")
    unstopped = sorted({sequence.number for sequence in lengths.sequences if sequence.last_stop < 0})
    if unstopped and source.shape != "prompts":
        where = lengths.name_rows(unstopped, source.unit)
        message = (
            f"No stop token is trained in {where}. If that is most rows, the model will not learn to stop."
        )
        yield Problem(
            "warning", "model.chat_template", message, (USE_CHATML,), code="no_stop_token", rows=unstopped
        )
    if not own_template:
        message = f"The model has none, so it gets ChatML. Answers end with its own {encoder.stop_token}."
        yield Problem("notice", "model.chat_template", message, code="no_chat_template")
    elif encoder.stop_token != tokenizer.eos_token and encoder.stop_ids[0] not in tokenizer.model_stop_ids:
        message = (
            f"Its template ends answers with {encoder.stop_token}, which the model itself does not stop at. "
            "If it is a base model it has never learned that token, and may never stop: choose chatml."
        )
        yield Problem("warning", "model.chat_template", message, (USE_CHATML,), code="unknown_stop_token")
    if source.shape == "messages" and len(lengths.sequences) > 1.1 * lengths.rows:
        message = (
            "This model's template rewrites earlier answers as a chat goes on, so each answer is trained "
            f"in a sequence of its own: {len(lengths.sequences) / lengths.rows:.1f} a row."
        )
        yield Problem(
            "notice",
            "data.train_on",
            message,
            (Fix("Train only the last", {"data.train_on": "last"}),),
            code="sequence_per_answer",
        )
    if isinstance(encoder, ChatEncoder):
        yield from _check_reasoning(source, encoder)


@remembered(4)
def rows_with_reasoning(source: Source) -> tuple[list[int], bool]:
    """The rows that have it in a field of its own, and whether any has it inside an answer."""
    in_field, inline = [], False
    for number, row in source.unusual_rows:
        answers = [turn for turn in messages_of(row) if len(turn) > 2 or "</think>" in turn["content"]]
        if any(name in answer for answer in answers for name in REASONING_FIELDS):
            in_field.append(number)
        elif answers and not inline:
            inline = any(split_reasoning(turn)[0] for turn in answers if turn["role"] == "assistant")
    return in_field, inline


def choose_thinking(source: Source, template: str | None) -> tuple[bool, str]:
    """What auto stands for, and why. `template` is None where it is not known."""
    if template is not None and "enable_thinking" not in template:
        return False, "this chat template has no such switch"
    if source.shape == "prompts":
        return False, "answers are shorter without it, and so faster to generate"
    if holds_reasoning([row for _, row in source.unusual_rows]):
        return True, "the answers hold reasoning"
    if source.kind != "file" and not source.rows:
        return False, "the notebook turns it on if the answers hold reasoning"
    return False, "the answers hold no reasoning"


def _drops_earlier_reasoning(source: Source, encoder: ChatEncoder) -> bool:
    """Tried on the first conversation in which an answer before the last has reasoning."""
    for _, row in source.unusual_rows:
        earlier = [turn for turn in row.get("messages", [])[:-1] if turn["role"] == "assistant"]
        if thoughts := [thought for thought, _ in map(split_reasoning, earlier) if thought]:
            with suppress(ValueError):
                return thoughts[0].strip() not in encoder.tokenizer.decode(encoder(row)[0]["input_ids"])
    return False


def _check_reasoning(source: Source, encoder: ChatEncoder) -> Iterator[Problem]:
    template, thinking = encoder.tokenizer.chat_template, encoder.template_kwargs["enable_thinking"]
    in_field, inline = rows_with_reasoning(source)
    if in_field and not encoder.reasoning_field:
        message = (
            f"{about_rows(source, in_field, 'reasoning')} The chat template leaves out that reasoning, so it is "
            "not trained. Choose a model that reasons, or put it in the answer between <think> and </think>."
        )
        yield Problem("warning", "model.chat_template", message, code="reasoning_not_trained", rows=in_field)
    reasons = inline or bool(in_field and encoder.reasoning_field)
    if reasons and encoder.train_on == "everything" and _drops_earlier_reasoning(source, encoder):
        message = "The chat template leaves out the reasoning of earlier answers, so only the last one's is trained."
        fix = Fix("Train each answer", {"data.train_on": "assistant"})
        yield Problem("warning", "data.train_on", message, (fix,), code="earlier_reasoning_dropped")
    if "enable_thinking" not in template:
        if thinking:
            yield Problem(
                "notice",
                "model.enable_thinking",
                "This chat template has no such switch.",
                code="no_thinking_switch",
            )
    elif reasons != thinking and source.shape != "prompts":  # With rewards, the model writes its own.
        message = (
            "Your answers hold reasoning, but the prompts will tell the model not to think."
            if reasons
            else "Your answers hold no reasoning, so the model will learn to skip its thinking."
        )
        fix = Fix(f"Turn thinking {'on' if reasons else 'off'}", {"model.enable_thinking": reasons})
        yield Problem("warning", "model.enable_thinking", message, (fix,), code="thinking_mismatch")
