"""Saving how the model was asked to write, so that it answers elsewhere as it was measured."""

from collections.abc import Mapping
from pathlib import Path

from transformers import GenerationConfig, PreTrainedModel

from ..evaluate.answers import GREEDY, MAX_NEW_TOKENS, context_of
from ..evaluate.sampling import SAMPLING
from ..io.answer_kinds import AnswerKind

# What a base model's config may hold for sampling. transformers calls them invalid beside greedy decoding.
NO_SAMPLING = dict.fromkeys(("temperature", "top_k", "top_p", "min_p", "top_h", "typical_p"))


def decoding_for(kind: AnswerKind) -> dict[str, object]:
    """Greedy, as the scores are. Open-ended text keeps the base model's sampling, without which it loops."""
    return {} if kind in ("long_text", "plain_text") else NO_SAMPLING | GREEDY


def room_to_answer(model: PreTrainedModel, max_length: int) -> dict[str, int]:
    """Without it, generate() stops after 20 tokens and pipeline() after 256."""
    wanted = max(MAX_NEW_TOKENS, max_length)
    return {"max_new_tokens": min(wanted, context_of(model, 2 * wanted) // 2)}


def rollout_decoding(training: Mapping[str, object]) -> dict[str, object]:
    """The sampling with which answers were rewarded, and measured."""
    sampling = {name: training.get(name, usual) for name, usual in SAMPLING.items()}
    return sampling | {"do_sample": True, "num_beams": 1, "max_new_tokens": training["max_completion_length"]}


def save_decoding(adapter: Path, decoding: Mapping[str, object]) -> None:
    """Put `decoding` in the adapter's generation_config.json, which every export follows."""
    config = GenerationConfig.from_pretrained(adapter)
    vars(config).update(decoding)
    config._from_model_config = False  # Else transformers may make it anew from the base model's config.
    config.to_json_file(adapter / "generation_config.json")
