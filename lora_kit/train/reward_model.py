"""A model that judges answers, as a reward function."""

from collections.abc import Callable
from pathlib import Path

import torch
from peft import PeftConfig, PeftModel
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    BatchEncoding,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
    TokenizersBackend,
)
from transformers.utils import cached_file

from ..io.types import Message
from .rewards import Completion

JUDGED_TOKENS = 4096  # In one batch, which must fit beside the model in training.


def _judge_has(source: str, filename: str) -> bool:
    return bool(cached_file(source, filename, _raise_exceptions_for_missing_entries=False))


def _load_judge(source: str, dtype: torch.dtype) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    if not _judge_has(source, "adapter_config.json"):
        judge, loading = AutoModelForSequenceClassification.from_pretrained(
            source, dtype=dtype, output_loading_info=True
        )
        if missing := sorted(loading["missing_keys"]):
            raise RuntimeError(f"{source} is not a reward model or a classifier: it lacks {missing[0]}.")
        return judge, AutoTokenizer.from_pretrained(source)
    adapter = PeftConfig.from_pretrained(source)
    if adapter.task_type != "SEQ_CLS":
        raise RuntimeError(f"{source} is an adapter that writes text. Train one with the method reward.")
    base = adapter.base_model_name_or_path or ""
    judge = AutoModelForSequenceClassification.from_pretrained(
        base, revision=adapter.revision or "main", num_labels=1, dtype=dtype
    )
    # The file as it was saved: AutoTokenizer rebuilds some, and then splits numbers otherwise.
    saved = _judge_has(source, "tokenizer.json")
    tokenizer = TokenizersBackend.from_pretrained(source) if saved else AutoTokenizer.from_pretrained(base)
    return PeftModel.from_pretrained(judge, source, torch_device="cpu"), tokenizer


def _label_position(source: str, labels: dict[int, str], label: str) -> int | None:
    """None for a model with one score."""
    if len(labels) == 1:
        return None
    found = [at for at, name in labels.items() if name == label]
    found = found or [at for at, name in labels.items() if name.casefold() == label.casefold()]
    if not found:
        raise RuntimeError(f"{source} has no label {label!r}. Choose one of {', '.join(labels.values())}.")
    return found[0]


def _judge_limit(config: PreTrainedConfig, tokenizer: PreTrainedTokenizerBase) -> int:
    positions = getattr(config, "max_position_embeddings", None) or JUDGED_TOKENS
    if "roberta" in config.model_type:  # It counts positions from 2.
        positions -= 2
    return int(min(positions, tokenizer.model_max_length, JUDGED_TOKENS))


def load_reward_model(
    source: str, label: str = "", device: str = "cpu", dtype: torch.dtype = torch.float32
) -> Callable[..., list[float]]:
    """Load a reward model or a classifier as a reward function.

    A reward model scores the prompt with its answer. A classifier gives the probability of `label`.
    """
    source = str(Path(source).expanduser()) if source.startswith("~") else source
    judge, tokenizer = _load_judge(source, dtype)
    judge.requires_grad_(False).eval().to(device)
    config = judge.config.get_text_config()
    position, limit = _label_position(source, judge.config.id2label, label), _judge_limit(config, tokenizer)
    chat = position is None and bool(tokenizer.chat_template)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    # A decoder reads its score off the last token that is not padding.
    config.pad_token_id = judge.config.pad_token_id = tokenizer.pad_token_id
    tokenizer.padding_side = "right"
    tokenizer.truncation_side = "left" if chat else "right"  # A chat loses its start, and keeps its answer.

    def encode(prompt: str | list[Message], completion: Completion) -> BatchEncoding:
        prompt = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        answer = completion if isinstance(completion, str) else completion[-1].get("content") or ""
        answer = answer.rpartition("</think>")[2].strip()
        if chat:
            messages = [*prompt, {"role": "assistant", "content": answer}]
            texts = [tokenizer.apply_chat_template(messages, tokenize=False, enable_thinking=False)]
        else:
            asked = "\n\n".join(message["content"] for message in prompt if message["role"] != "system")
            texts = [asked, answer] if position is None else [answer]
        encoded = tokenizer(*texts, add_special_tokens=not chat, truncation=True, max_length=limit)
        return encoded if encoded["input_ids"] else tokenizer(tokenizer.pad_token)

    def model_reward(
        prompts: list[str | list[Message]], completions: list[Completion], **columns: object
    ) -> list[float]:
        encoded = [encode(*pair) for pair in zip(prompts, completions, strict=True)]
        size = JUDGED_TOKENS // max((len(one["input_ids"]) for one in encoded), default=1)
        scores: list[float] = []
        for start in range(0, len(encoded), size):
            batch = tokenizer.pad(encoded[start : start + size], return_tensors="pt").to(device)
            with torch.no_grad():
                logits = judge(**batch).logits.float()
            independent = judge.config.problem_type == "multi_label_classification"
            chances = logits.sigmoid() if independent else logits.softmax(-1)
            scores += (logits[:, 0] if position is None else chances[:, position]).tolist()
        return scores

    return model_reward
