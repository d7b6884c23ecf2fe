"""Turning each `auto` into the fastest value that fits, with its reason."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any, NamedTuple

from ..catalog.gpus import Gpu
from ..catalog.model_facts import ModelFacts
from ..data.report import DataReport
from ..helpers.tokens.batching import CUT_TO_FIT, choose_batching
from ..recipe import REINFORCEMENT, WITH_REFERENCE, Recipe
from .memory.estimate import MemoryEstimate, RunShape, estimate_memory

MARGIN = 0.95  # The share of a GPU that an automatic choice may plan to fill.
MOST_BATCH_TOKENS = 32_768
CPU_BATCH_TOKENS = 2048  # A CPU is as fast on this as on more, and its memory is unknown.
BATCHING = (
    "max_length",
    "packing",
    "per_device_train_batch_size",
    "gradient_accumulation_steps",
    "activation_checkpointing",
    "num_train_epochs",
)


class Choice(NamedTuple):
    value: Any
    reason: str
    provisional: bool = False  # The notebook chooses again, once it has seen the rows.


@dataclass(frozen=True)
class Decision:
    choices: dict[str, Choice]  # By dotted key, for each value that was `auto`.
    room: dict[str, int]  # Tokens that fit in a batch; see choose_batching.
    run: RunShape
    memory: MemoryEstimate


@dataclass(frozen=True)
class Workload:
    """The sequences to train on: a sample of their lengths, and how many there are."""

    lengths: list[int]
    count: int
    split: bool
    final: bool
    reward_model_parameters: int = 0


def read_workload(data: DataReport, recipe: Recipe) -> Workload:
    """A pair counts once, by its longer side. With rewards, a length holds the longest answer allowed."""
    workload = _workload_of_rows(data)
    if recipe.method in REINFORCEMENT:
        answer = recipe.generation.max_completion_length
        return replace(workload, lengths=[length + answer for length in workload.lengths])
    unpaired = recipe.method == "kto" and data.selection.train.shape == "preference"
    return replace(workload, count=2 * workload.count) if unpaired else workload


def _workload_of_rows(data: DataReport) -> Workload:
    selection, measured = data.selection, data.lengths
    count = selection.training_count or 1000
    if measured and measured.sequences:
        if selection.train.shape != "preference":
            count = max(1, round(count * len(measured.sequences) / measured.rows))
        return Workload(measured.for_planning(), count, data.is_text, data.lengths_are_final)
    if selection.rows and selection.train.shape:
        return Workload(data.guess_lengths(), count, data.is_text, final=False)
    # Lengths of instruction data are close to log-normal.
    mean, normal = selection.train.mean_tokens or 300, NormalDist(-0.32, 0.8)
    lengths = [round(mean * math.exp(normal.inv_cdf((index + 0.5) / 100))) for index in range(100)]
    return Workload(lengths, count, data.is_text, final=False)


def decide(recipe: Recipe, model: ModelFacts, gpu: Gpu, workload: Workload) -> Decision:
    """Of the candidates that fit: whole rows first, then no recomputation, then the candidates' own order."""
    decisions = []
    for candidate in _candidates(recipe, model, gpu):
        decision = _decide_batching(recipe, model, gpu, workload, candidate)
        decisions.append(decision)
        if (
            _has_margin(decision.memory, gpu)
            and not _shortened(decision)
            and not decision.run.activation_checkpointing
        ):
            return decision
    roomy = [decision for decision in decisions if _has_margin(decision.memory, gpu)]
    if not roomy:
        return min(decisions, key=lambda decision: decision.memory.peak_gib)
    return max(roomy, key=lambda decision: decision.run.length if _shortened(decision) else math.inf)


def _has_margin(memory: MemoryEstimate, gpu: Gpu) -> bool:
    return gpu.is_cpu or memory.peak_gib <= MARGIN * memory.capacity_gib


def _shortened(decision: Decision) -> bool:
    length = decision.choices.get("training.max_length")
    return length is not None and length.reason == CUT_TO_FIT


def _candidates(recipe: Recipe, model: ModelFacts, gpu: Gpu) -> Iterator[dict[str, Choice]]:
    """Ways to settle quantization, optimizer and attention, fastest first."""
    fixed = {}
    if recipe.model.attn_implementation == "auto":
        eager = Choice("eager", "this model's attention has no sdpa form")
        fixed["model.attn_implementation"] = (
            eager if model.needs_eager else Choice("sdpa", "runs on every GPU")
        )
    if recipe.processes > 1 and recipe.hardware.ddp_find_unused_parameters == "auto":
        unused = Choice(True, "a batch may reach only some experts")
        fixed["hardware.ddp_find_unused_parameters"] = (
            unused if model.moe else Choice(False, "every trained weight is used")
        )
    modes: list[dict[str, Choice]] = [{}]
    if recipe.quantization.mode == "auto":
        ways = [
            Choice("none", "the model fits in 16 bits, which is faster"),
            Choice("4bit", "16 bits leave too little room"),
        ]
        if recipe.lora.init_lora_weights in ("pissa", "olora"):
            ways = [Choice("none", "this initialisation needs unquantized weights")]
        if model.prequantized or model.mxfp4:
            ways = [Choice(model.prequantized or "none", "follows how the model is stored")]
        modes = [{"quantization.mode": way} for way in ways]
    optimizers: list[dict[str, Choice]] = [{}]
    if recipe.optimizer.optim == "auto":
        ways = [
            Choice("adamw_torch_fused", "the fastest AdamW"),
            Choice("adamw_8bit", "its smaller state makes room"),
        ]
        optimizers = [{"optimizer.optim": way} for way in ways[: 1 if recipe.sharded else 2]]
    for optimizer in optimizers:
        for mode in modes:
            yield fixed | mode | optimizer


def _precision(recipe: Recipe, model: ModelFacts, gpu: Gpu) -> Any:
    """What helpers.platform.hardware.choose_precision will pick on this GPU."""
    if recipe.precision != "auto":
        return recipe.precision
    return "bfloat16" if gpu.bf16 else "float32" if gpu.is_cpu or model.fp16_overflow else "float16"


def _decide_batching(
    recipe: Recipe, model: ModelFacts, gpu: Gpu, workload: Workload, settled: dict[str, Choice]
) -> Decision:
    choices = dict(settled)

    def value(key: str) -> Any:
        return choices[key].value if key in choices else recipe.get(key)

    if recipe.method != "sft" or (model.seq2seq and recipe.training.packing == "auto"):
        choices["training.packing"] = Choice(False, "only supervised training of a decoder can pack rows")
    elif model.hybrid and recipe.training.packing == "auto":
        choices["training.packing"] = Choice(False, "this model's recurrent layers would mix packed rows")
    elif not model.modelled and recipe.training.packing == "auto":
        choices["training.packing"] = Choice(False, "this model is not known to keep packed rows apart")
    rewarded, generation = recipe.method in REINFORCEMENT, recipe.generation
    colocated = recipe.applies("generation.vllm_gpu_memory_utilization")
    run = RunShape(
        quantization=value("quantization.mode"),
        double_quant=recipe.quantization.bnb_4bit_use_double_quant,
        dtype=_precision(recipe, model, gpu),
        lora=recipe.lora,
        optim=value("optimizer.optim"),
        batch_size=1,
        length=1,
        activation_checkpointing=False,
        packing=value("training.packing") is not False,
        attention=value("model.attn_implementation"),
        generation_batch=0
        if recipe.method == "reward"
        else 8,  # The notebook generates in smaller batches when memory runs out.
        generation_length=512,
        method=recipe.method,
        reference=recipe.method in WITH_REFERENCE or (rewarded and generation.beta > 0),
        reward_model_parameters=workload.reward_model_parameters,
        vllm_share=generation.vllm_gpu_memory_utilization if colocated else 0,
        processes=recipe.processes,
        sharded=recipe.sharded,
        sgd_momentum=recipe.applies("optimizer.sgd_momentum") and recipe.optimizer.sgd_momentum > 0,
    )
    room = _room(recipe, model, gpu, run)
    settings = {name: value(f"training.{name}") for name in BATCHING}
    if rewarded:
        settings["num_generations"] = generation.num_generations
    for name, (chosen, reason) in choose_batching(
        settings, workload.lengths, room, workload.split, workload.count
    ).items():
        choices[f"training.{name}"] = Choice(chosen, reason, provisional=not workload.final)
    length, packing = value("training.max_length"), value("training.packing")
    # A length that the user set for unseen rows is what they expect the rows to reach.
    unseen_limit = not workload.final and recipe.training.max_length != "auto"
    batch = max(1, value("training.per_device_train_batch_size") // room.get("split", 1))
    generates = rewarded and not generation.use_vllm
    run = replace(
        run,
        batch_size=batch,
        rollouts=batch * value("training.gradient_accumulation_steps") if generates else 0,
        answer_length=generation.max_completion_length if rewarded else 0,
        length=length if packing or unseen_limit else min(length, max(workload.lengths)),
        activation_checkpointing=value("training.activation_checkpointing"),
        packing=packing,
    )
    return Decision(choices, room, run, estimate_memory(model, gpu, run))


def _room(recipe: Recipe, model: ModelFacts, gpu: Gpu, run: RunShape) -> dict[str, int]:
    """As choose_batching takes it. As many tokens in several sequences take less memory than in one."""
    checkpointed = replace(run, activation_checkpointing=True)
    room = {
        "plain": 64 * _most_that_fit(model, gpu, lambda count: replace(run, length=64 * count)),
        "checkpointed": 64
        * _most_that_fit(model, gpu, lambda count: replace(checkpointed, length=64 * count)),
        "context": model.max_position_embeddings or MOST_BATCH_TOKENS,
    }
    if gpu.is_cpu:
        room["batch"] = CPU_BATCH_TOKENS
    if recipe.method in REINFORCEMENT:
        answers = _most_that_fit(model, gpu, lambda count: replace(checkpointed, length=512, rollouts=count))
        room["rollout"] = 512 * answers
    elif recipe.method != "sft":
        room["shuffled"] = True
    if recipe.method == "kto":
        room["least_batch"] = 2
    if recipe.processes > 1:
        room["processes"] = recipe.processes
        if recipe.hardware.split_batches:
            room["split"] = recipe.processes
    return room


def _most_that_fit(model: ModelFacts, gpu: Gpu, run_with: Callable[[int], RunShape]) -> int:
    low, high = 0, MOST_BATCH_TOKENS // 64
    while low < high:
        middle = (low + high + 1) // 2
        if _has_margin(estimate_memory(model, gpu, run_with(middle)), gpu):
            low = middle
        else:
            high = middle - 1
    return low
