"""The model that writes questions before training: how it is loaded, and the memory and time that it takes."""

import math
from dataclasses import replace

from ..catalog.gpus import Gpu
from ..catalog.model_facts import GIB, ModelFacts
from .duration import estimate_minutes
from .memory.decoder import generation_bytes
from .memory.estimate import CAUTION, MemoryEstimate, overhead_gib
from .memory.run_shape import Dtype, RunShape
from .memory.weights import weight_bytes
from .workload import Writing

BATCH_TOKENS = 8192  # As generate_answers takes them.
ROUNDS = (1, 2)  # A sentence that is left with too few pairs gets a second.


def _dtype(writer: ModelFacts, gpu: Gpu) -> Dtype:
    return "bfloat16" if gpu.bf16 else "float32" if gpu.is_cpu or writer.fp16_overflow else "float16"


def writing_run(
    writer: ModelFacts, gpu: Gpu, training: RunShape, writing: Writing, is_named: bool
) -> RunShape:
    """Unquantized where that fits, which writes faster. Only a writer that `is_named` has its own precision."""
    at_once = max(1, min(32, BATCH_TOKENS // (writing.prompt_tokens + writing.answer_tokens)))
    run = replace(
        training,
        quantization=writer.prequantized or "none",
        double_quant=True,
        dtype=_dtype(writer, gpu) if is_named else training.dtype,
        attention="sdpa",
        batch_size=at_once,
        length=writing.prompt_tokens,
        answer_length=writing.answer_tokens,
        rollouts=at_once,
        activation_checkpointing=False,
        sharded=False,
        tree_tokens=0,
    )
    stays = writer.prequantized or writer.mxfp4 or writer_memory(writer, gpu, run).fits
    return run if stays else replace(run, quantization="4bit")


def writer_memory(writer: ModelFacts, gpu: Gpu, run: RunShape) -> MemoryEstimate:
    length = run.length + run.answer_length
    batch = generation_bytes(writer.architecture, run, run.rollouts, length, run.answer_length)
    weights, working = weight_bytes(writer, run) / GIB, batch * (1 if writer.modelled else CAUTION) / GIB
    parts = {"Writer": weights, "Writing questions": working, "Overhead": overhead_gib(weights, working)}
    peak = sum(parts.values())
    fits = gpu.is_cpu or peak <= gpu.capacity_gib
    return MemoryEstimate(parts, weights + working, peak, gpu.capacity_gib, fits, writer.modelled)


def writing_minutes(writer: ModelFacts, gpu: Gpu, run: RunShape, writing: Writing) -> tuple[float, float]:
    def minutes(case: int) -> float:
        sentences = ROUNDS[case] * writing.sentences
        tokens = sentences * (writing.prompt_tokens + writing.answer_tokens) / 2  # No backward pass.
        return estimate_minutes(
            writer, gpu, run, tokens, math.ceil(sentences / run.rollouts) * writing.answer_tokens
        )[case]

    return minutes(0), minutes(1)
