"""The released `helpers.measuring`, which gave a dictionary where `helpers.metrics` gives an Outcome."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean

import torch
from transformers import PreTrainedModel

from ..helpers.export.merged_check import compare_with_adapter, quantization_to_fit
from ..helpers.metrics.answers import (
    LONG_ANSWER_CAP,
    SHORT_ANSWER,
    answer_rows,
    generate_answers,
    generate_with_decoder,
)
from ..helpers.metrics.metric import EXACT_MATCH, LOSS, STOP_RATE, Outcome
from ..helpers.metrics.passes import decoder_log_probs_of, log_probs_of, mean_loss
from ..helpers.metrics.preferences import ANSWER_LOSS, MOVED_TO_BETTER, PREFERS_BETTER
from ..helpers.metrics.ranking import good_conversations, rank_answers, rank_by_score
from ..helpers.metrics.rewarded import BY_FUNCTION, REWARD, REWARD_ERROR
from ..helpers.metrics.sampling import REWARDED_ANSWERS, reward_samples
from ..helpers.reading.types import Row
from ..helpers.tokens.encoders import Encoder, Tokens
from ..helpers.tokens.examples import Example, example_length
from .measures import Measures, as_measures, as_outcome, stored_metric

__all__ = [
    "LONG_ANSWER_CAP",
    "REWARDED_ANSWERS",
    "SHORT_ANSWER",
    "compare_merged",
    "measure_model",
    "measure_preferences",
    "measure_rewards",
    "measure_scores",
]


def measure_model(
    model: PreTrainedModel, encoder: Encoder, rows: list[Row], sequences: list[Tokens], dtype: torch.dtype
) -> Measures:
    score = decoder_log_probs_of if model.config.is_encoder_decoder else log_probs_of
    longest = max((len(sequence["labels"]) for sequence in sequences), default=0)
    with _evaluating(model, dtype):
        loss = mean_loss(score(model, sequences), sequences)
        return {"loss": loss, **_judge_answers(model, encoder, rows, longest)}


def measure_preferences(
    model: PreTrainedModel,
    encoder: Encoder,
    examples: list[Example],
    dtype: torch.dtype,
    beta: float,
    start: Measures | None,
) -> Measures:
    earlier = Outcome(None, [], {"log_probs": start["log_probs"]}) if start else None
    longest = max(map(example_length, examples), default=0)
    with _evaluating(model, dtype):
        ranked = rank_answers(model, examples, beta, earlier)
        judged = _judge_answers(model, encoder, good_conversations(examples), longest)
    measures = as_measures(ranked, LOSS, PREFERS_BETTER, MOVED_TO_BETTER, ANSWER_LOSS)
    return {**measures, "log_probs": ranked.values["log_probs"], **judged}


def measure_scores(model: PreTrainedModel, examples: list[Example], dtype: torch.dtype) -> Measures:
    with _evaluating(model, dtype):
        return as_measures(rank_by_score(model, examples), LOSS, PREFERS_BETTER)


def measure_rewards(
    model: PreTrainedModel,
    encoder: Encoder,
    examples: list[Example],
    dtype: torch.dtype,
    rewards: Mapping[Callable[..., Sequence[float | None]], float],
    settings: Mapping[str, object],
) -> Measures:
    if not examples:
        return {"reward": None, "samples": []}
    with _evaluating(model, dtype):
        outcome = reward_samples(model, encoder, examples, rewards, settings)
    each = {function.__name__: fmean(outcome.values[BY_FUNCTION + function.__name__]) for function in rewards}
    measures = as_measures(outcome, REWARD, REWARD_ERROR, STOP_RATE)
    return {**measures, "rewards": each, "answered": len(outcome.samples)}


def compare_merged(
    merged: Path,
    loader: type[PreTrainedModel],
    measure: Callable[[PreTrainedModel], Measures],
    adapter: Measures,
    device: str,
    dtype: torch.dtype,
) -> None:
    loss = stored_metric("answer_loss" if "answer_loss" in adapter else "loss")
    metrics = [loss, *map(stored_metric, ("accuracy", "reward", "exact_match", "stop_rate"))]
    if all(adapter.get(metric.name) is None for metric in metrics):
        print(f"Saved {merged}. No rows were held out to compare it on.")
        return
    quantization = quantization_to_fit(merged, device, dtype)
    measured = measure(
        loader.from_pretrained(merged, dtype=dtype, device_map=device, quantization_config=quantization)
    )
    print(f"Saved {merged}.")
    compare_with_adapter(metrics, as_outcome(measured), as_outcome(adapter), loss)


@contextmanager
def _evaluating(model: PreTrainedModel, dtype: torch.dtype) -> Iterator[None]:
    model.eval()
    with torch.no_grad(), torch.autocast(model.device.type, dtype, enabled=dtype != torch.float32):
        yield


def _judge_answers(model: PreTrainedModel, encoder: Encoder, rows: list[Row], max_length: int) -> Measures:
    split = any(hasattr(part, "reshard") for part in model.modules())  # FSDP would gather it for each token.
    chats = [row for row in rows if "messages" in row and not split]
    write = generate_with_decoder if model.config.is_encoder_decoder else generate_answers
    outcome = Outcome(None, *answer_rows(model, encoder, chats, max_length, write))
    return {**as_measures(outcome, EXACT_MATCH, STOP_RATE), "answered": len(outcome.samples)}
