"""A model that generates the rows before training: how it is loaded, and the memory and time that it takes."""

import math
from dataclasses import replace
from typing import NamedTuple

from ..catalog.gpus import Gpu
from ..catalog.model_facts import GIB, ModelFacts
from .duration import answers_at_once, estimate_minutes
from .memory.decoder import generation_bytes
from .memory.estimate import CAUTION, MemoryEstimate, overhead_gib
from .memory.run_shape import RunShape, native_dtype
from .memory.weights import weight_bytes
from .workload import Writing

BATCH_TOKENS = 8192  # The memory is planned for this many. The notebook takes more where it has room.
SENTENCES_A_BATCH = 128  # As write_questions saves them.
ROUNDS = (1, 2)  # A sentence that is left with too few pairs gets a second.


class Writer(NamedTuple):
    model: ModelFacts
    run: RunShape
    memory: MemoryEstimate
    minutes: tuple[float, float]  # Of generating alone.


def plan_writer(
    named: ModelFacts | None, trained: ModelFacts, gpu: Gpu, training: RunShape, writing: Writing
) -> Writer:
    """Unquantized where that fits, which is faster. Unless one is `named`, the model to be trained writes."""
    model, length = named or trained, writing.prompt_tokens + writing.answer_tokens
    at_once = max(1, min(32, BATCH_TOKENS // length))
    run = replace(
        training,
        quantization=model.prequantized or "none",
        double_quant=True,
        dtype=native_dtype(model, gpu) if named else training.dtype,
        attention="sdpa",
        batch_size=at_once,
        length=writing.prompt_tokens,
        answer_length=writing.answer_tokens,
        rollouts=at_once,
        activation_checkpointing=False,
        sharded=False,
        tree_tokens=0,
    )
    if not (model.prequantized or model.mxfp4 or _memory(model, gpu, run).fits):
        run = replace(run, quantization="4bit")

    def minutes(case: int) -> float:
        sentences = ROUNDS[case] * writing.sentences
        tokens = sentences * length / 2  # No backward pass.
        decode_steps = (
            math.ceil(sentences / min(SENTENCES_A_BATCH, answers_at_once(model, gpu, run, length)))
            * writing.answer_tokens
        )
        return estimate_minutes(model, gpu, run, tokens, decode_steps)[case]

    return Writer(model, run, _memory(model, gpu, run), (minutes(0), minutes(1)))


def _memory(writer: ModelFacts, gpu: Gpu, run: RunShape) -> MemoryEstimate:
    length = run.length + run.answer_length
    batch = generation_bytes(writer.architecture, run, run.rollouts, length, run.answer_length)
    weights, working = weight_bytes(writer, run) / GIB, batch * (1 if writer.modelled else CAUTION) / GIB
    parts = {"Writer": weights, "Writing": working, "Overhead": overhead_gib(weights, working)}
    peak = sum(parts.values())
    return MemoryEstimate(parts, weights + working, peak, gpu.capacity_gib, gpu.holds(peak), writer.modelled)
