"""Measuring the merged model as the adapter was measured."""

from collections.abc import Sequence
from pathlib import Path

import torch
from transformers import BitsAndBytesConfig, PreTrainedModel

from ..evaluate.metric import LOSS, Metric, Outcome
from ..evaluate.preferences import ANSWER_LOSS
from ..tasks.task import Task


def quantization_to_fit(merged: Path, device: str, dtype: torch.dtype) -> BitsAndBytesConfig | None:
    """The quantization in which a merged model fits the GPU, or None if it fits as it is."""
    size = sum(file.stat().st_size for file in merged.glob("*.safetensors")) * dtype.itemsize / 2
    share = size / torch.cuda.get_device_properties(0).total_memory if device == "cuda" else 0
    if share < 0.7:
        return None
    # 8-bit layers compute in float16 whatever the dtype, and some models overflow in that.
    bits = 8 if share < 1.2 and dtype == torch.float16 else 4
    print(f"To fit this GPU, the merged model is compared in {bits} bits.")
    if bits == 8:
        return BitsAndBytesConfig(load_in_8bit=True)
    return BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype)


def compare_with_adapter(
    model: PreTrainedModel, task: Task, metrics: Sequence[Metric], before: Outcome, adapter: Outcome
) -> None:
    """Measure a merged model beside the adapter's outcome, and warn if its loss is clearly worse."""
    task.prepare_merged(model)
    merged = task.measure(model, before)
    loss = ANSWER_LOSS if ANSWER_LOSS.name in adapter.values else LOSS
    for metric in metrics:
        if None not in (scores := [metric.compute(merged), metric.compute(adapter)]):
            print(f"{metric.name}: {scores[0]:.3f} merged, {scores[1]:.3f} with the adapter")
    if samples := list(zip(merged.samples[:5], adapter.samples, strict=False)):
        same = sum(ours == theirs for ours, theirs in samples)
        print(f"{same} of {len(samples)} sample answers are the same to the letter.")
    if (loss.compute(merged) or 0) > 1.1 * (loss.compute(adapter) or 0) + 0.05:
        print("⚠️ The merged model is clearly worse. Use the adapter as it is.")
