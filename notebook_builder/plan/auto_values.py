"""Turning each `auto` into the fastest value that fits, with its reason."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, cast

from lora_kit.tokens.batching import CUT_TO_FIT, choose_batching
from lora_kit.tokens.sharing import SharedBatching, tree_size

from ..catalog.gpus import Gpu
from ..catalog.model_facts import ModelFacts
from ..recipe import Recipe
from .decision import Choice, Decision
from .memory.estimate import estimate_memory
from .memory.run_shape import Dtype, RunShape, native_dtype
from .speedups import MIN_KEPT_TOKENS, reasons_against
from .task import Task
from .workload import Step, Workload

MARGIN = 0.95  # The share of a GPU that an automatic choice may plan to fill.
MAX_BATCH_TOKENS = 32_768
CPU_BATCH_TOKENS = 2048  # A CPU is as fast on this as on more, and its memory is unknown.
SHORTER_PACKS = range(512, 4096)  # Below, a pack holds too few rows. Above, few rows are longer than a pack.
BATCHING = (
    "max_length",
    "packing",
    "per_device_train_batch_size",
    "gradient_accumulation_steps",
    "activation_checkpointing",
    "num_train_epochs",
)


def choose_values(task: Task, recipe: Recipe, model: ModelFacts, gpu: Gpu, workload: Workload) -> Decision:
    decision = _best_candidate(task, recipe, model, gpu, workload)
    if "selective_recompute" not in decision.run.speedups:
        return decision
    # Only now, since it fills whatever room there is.
    budget, sides = decision.token_budget, task.cost.sequences_per_row
    run = replace(decision.run, recompute_limits=(sides * budget["plain"], sides * budget["checkpointed"]))
    return replace(decision, run=run, memory=estimate_memory(model, gpu, run))


def _best_candidate(task: Task, recipe: Recipe, model: ModelFacts, gpu: Gpu, workload: Workload) -> Decision:
    """Of the candidates that fit: whole rows first, then no recomputation, then the candidates' own order."""
    decisions, fitting = [], []
    for candidate in _candidates(recipe, model, gpu):
        decision = _decide_batching(task, recipe, model, gpu, workload, candidate)
        decisions.append(decision)
        if gpu.holds(decision.memory.peak_gib, MARGIN):
            if not (_shortened(decision) or decision.run.activation_checkpointing):
                return decision
            fitting.append(decision)
    if not fitting:
        return min(decisions, key=lambda decision: decision.memory.peak_gib)
    return max(fitting, key=lambda decision: decision.run.length if _shortened(decision) else math.inf)


def _shortened(decision: Decision) -> bool:
    length = decision.choices.get("training.max_length")
    return length is not None and length.reason == CUT_TO_FIT


def _candidates(recipe: Recipe, model: ModelFacts, gpu: Gpu) -> Iterator[dict[str, Choice]]:
    """Ways to settle quantization, optimizer and attention, fastest first."""
    fixed = {}
    if recipe.model.attn_implementation == "auto":
        sdpa = Choice("sdpa", "runs on every GPU")
        eager = Choice("eager", "this model's attention has no sdpa form")
        fixed["model.attn_implementation"] = eager if model.needs_eager else sdpa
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
        if recipe.lora.rewrites_base:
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


def _why_not_packed(task: Task, recipe: Recipe, model: ModelFacts) -> str | None:
    """None leaves packing to the user's value, or to the rows' lengths."""
    if recipe.applies("training.packing") and recipe.training.packing != "auto":
        return None
    if not task.packs:
        return "only supervised training of a decoder can pack rows"
    if model.hybrid:
        return "this model's recurrent layers would mix packed rows"
    if not model.modelled:
        return "this model is not known to keep packed rows apart"
    return None


def _decide_batching(
    task: Task, recipe: Recipe, model: ModelFacts, gpu: Gpu, workload: Workload, settled: dict[str, Choice]
) -> Decision:
    choices = settled | {key: Choice(value, reason) for key, value, reason in workload.choices}

    def value(key: str) -> Any:
        return choices[key].value if key in choices else recipe.get(key)

    dtype = native_dtype(model, gpu) if recipe.precision == "auto" else cast(Dtype, recipe.precision)
    against = reasons_against(task, recipe, model, workload, dtype, value("model.attn_implementation"))
    shares = against.get("shared_prefixes") == ""
    if reason := _why_not_packed(task, recipe, model):
        choices["training.packing"] = Choice(False, reason)
    elif shares and recipe.training.packing == "auto":
        choices["training.packing"] = Choice(False, "rows that share a prefix need no padding")
    step, rollouts = workload.step, workload.step.rollouts
    run = RunShape(
        quantization=value("quantization.mode"),
        double_quant=recipe.quantization.bnb_4bit_use_double_quant,
        dtype=dtype,
        lora=recipe.lora,
        optim=value("optimizer.optim"),
        batch_size=1,
        length=1,
        activation_checkpointing=False,
        packing=value("training.packing") is not False,
        attention=value("model.attn_implementation"),
        generation_batch=step.sample_batch,
        generation_length=512,
        cost=task.cost,
        reference=step.reference,
        reward_model_parameters=workload.reward_model_parameters,
        vllm_share=rollouts.vllm_share if rollouts else 0,
        processes=recipe.processes,
        sharded=recipe.sharded,
        sgd_momentum=recipe.applies("optimizer.sgd_momentum") and recipe.optimizer.sgd_momentum > 0,
        speedups=frozenset(name for name in against if not against[name]),
        images=workload.images,
        answer_length=workload.answer_length,
    )
    budget = _token_budget(step, recipe, model, gpu, run)
    if against.get("selective_recompute") == "" and budget["plain"] < MIN_KEPT_TOKENS:
        against["selective_recompute"] = "there is no room to keep any layer"
    budget |= _speed_budget(recipe, workload, run, budget["plain"], against)
    budget |= workload.needs
    settings = {name: value(f"training.{name}") for name in BATCHING}
    if rollouts:
        settings["num_generations"] = rollouts.per_prompt
    for name, (chosen, reason) in choose_batching(
        settings, workload.lengths, budget, workload.split, workload.count, SharedBatching if shares else None
    ).items():
        choices[f"training.{name}"] = Choice(chosen, reason, provisional=not workload.final)
    length, packing = value("training.max_length"), value("training.packing")
    # A length that the user set for unseen rows is what they expect the rows to reach.
    unseen_limit = not workload.final and recipe.training.max_length != "auto"
    batch = max(1, value("training.per_device_train_batch_size") // budget.get("split", 1))
    generates = rollouts and not rollouts.by_vllm
    run = replace(
        run,
        batch_size=batch,
        rollouts=batch * value("training.gradient_accumulation_steps") if generates else 0,
        answer_length=step.answer_length or workload.answer_length,
        length=length if packing or unseen_limit else min(length, max(workload.lengths)),
        activation_checkpointing=value("training.activation_checkpointing"),
        packing=packing,
    )
    for name, key, reason in (
        ("row_attention", "training.packing", "rows are not packed"),
        ("selective_recompute", "training.activation_checkpointing", "nothing is recomputed"),
    ):
        if against.get(name) == "" and not (value(key) or (key in choices and choices[key].provisional)):
            against[name] = reason
    tree = run.cost.sequences_per_row * tree_size(budget, batch, run.length) if shares else 0
    ruled_out = {name: reason for name, reason in against.items() if reason}
    run = replace(run, speedups=run.speedups - {*ruled_out}, tree_tokens=tree)
    return Decision(choices, budget, run, estimate_memory(model, gpu, run), ruled_out)


def _speed_budget(
    recipe: Recipe, workload: Workload, run: RunShape, plain: int, against: dict[str, str]
) -> dict[str, int]:
    """What the speed-ups add to the token budget."""
    selective = against.get("selective_recompute") == ""
    if "shared_prefixes" in run.speedups:
        sharing = dict(workload.sharing) or dict.fromkeys(("first", "each", "usual"), max(workload.lengths))
        sharing["sides"] = run.cost.sequences_per_row
        return sharing | {"selective": True} if selective else sharing
    free = recipe.training.max_length == recipe.training.per_device_train_batch_size == "auto"
    return {"pack": plain} if selective and run.packing and free and plain in SHORTER_PACKS else {}


def _token_budget(step: Step, recipe: Recipe, model: ModelFacts, gpu: Gpu, run: RunShape) -> dict[str, int]:
    """As choose_batching takes it. As many tokens in several sequences take less memory than in one."""
    run = replace(run, answer_length=0) if run.images else run  # One sequence stands for several answers.
    checkpointed = replace(run, activation_checkpointing=True)

    def max_tokens(run: RunShape) -> int:
        return 64 * _largest_that_fits(model, gpu, lambda count: replace(run, length=64 * count))

    context = model.max_position_embeddings or MAX_BATCH_TOKENS
    budget = {"plain": max_tokens(run), "checkpointed": max_tokens(checkpointed), "context": context}
    if gpu.is_cpu:
        budget["batch"] = CPU_BATCH_TOKENS
    if step.rollouts:
        answers = _largest_that_fits(
            model, gpu, lambda count: replace(checkpointed, length=512, rollouts=count)
        )
        budget["rollout"] = 512 * answers
    if step.shuffled:
        budget["shuffled"] = True
    if step.least_batch > 1:
        budget["least_batch"] = step.least_batch
    if recipe.processes > 1:
        budget["processes"] = recipe.processes
        if recipe.hardware.split_batches:
            budget["split"] = recipe.processes
    return budget


def _largest_that_fits(model: ModelFacts, gpu: Gpu, run_with: Callable[[int], RunShape]) -> int:
    low, high = 0, MAX_BATCH_TOKENS // 64
    while low < high:
        middle = (low + high + 1) // 2
        if gpu.holds(estimate_memory(model, gpu, run_with(middle)).peak_gib, MARGIN):
            low = middle
        else:
            high = middle - 1
    return low
