"""Whether a plan fits its GPU, and the smallest changes that would make it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations

from ...catalog.gpus import catalog_gpus, look_up_gpu
from ...catalog.model_facts import ModelFacts
from ...problems import notice, warning
from ...recipe import OPTIONS, Fix, Problem
from ..auto_values import choose_values
from ..decision import Decision
from ..plan import Plan
from .outputs import ONE_T4


def check_memory(plan: Plan, other_models: Iterable[ModelFacts]) -> Iterator[Problem]:
    memory, recipe = plan.decision.memory, plan.recipe  # A writer that is too large has its own check.
    if not memory.fits:
        message = (
            f"This run needs about {memory.peak_gib:.1f} GiB, and the {plan.gpu.name} has "
            f"{memory.capacity_gib:.1f}. You may still build it, but expect it to run out of memory."
        )
        yield warning("out_of_memory", "hardware.gpu", message, *_fixes(plan, other_models))
    elif recipe.quantization.mode in ("4bit", "8bit") and not (plan.model.prequantized or plan.gpu.is_cpu):
        fix = Fix("Train in 16 bits", {"quantization.mode": "none"})
        plain, run = replan(plan, fix), plan.decision.run
        no_slower = plain.run.activation_checkpointing <= run.activation_checkpointing
        whole_rows = plain.run.length >= min(run.length, max(plan.workload.lengths))
        has_room = plan.model.known and plain.memory.peak_gib <= 0.9 * memory.capacity_gib
        if has_room and no_slower and whole_rows:
            message = "The model also fits unquantized, which trains faster and loses nothing to rounding."
            yield notice("fits_unquantized", "quantization.mode", message, fix)


def with_fixes_that_fit(plan: Plan, problem: Problem) -> Problem:
    """A fix also names another GPU where it would leave the run too large, or leave Kaggle's pair half used."""
    if plan.recipe.on_kaggle:
        problem = replace(problem, fixes=tuple(map(_off_kaggle, problem.fixes)))
    if problem.level != "error" or problem.key != "quantization.mode":
        return problem

    def finished(fix: Fix) -> Fix:
        if "model.id" in fix.changes or replan(plan, fix).memory.fits:
            return fix
        tries = [
            Fix(f"{fix.label}, and plan for the {gpu}", {**fix.changes, "hardware.gpu": gpu})
            for gpu in _larger_gpus(plan)
        ]
        return next(iter(_first_that_fits(plan, tries)), fix)

    return replace(problem, fixes=tuple(map(finished, problem.fixes)))


def _off_kaggle(fix: Fix) -> Fix:
    if fix.changes.get("hardware.num_gpus") != 1 or "hardware.gpu" in fix.changes:
        return fix
    return Fix("Plan for Colab's T4", {**fix.changes, **ONE_T4})


def _larger_gpus(plan: Plan) -> list[str]:
    return [gpu.name for gpu in catalog_gpus() if gpu.capacity_gib > plan.gpu.capacity_gib and not gpu.is_cpu]


def replan(plan: Plan, fix: Fix, model: ModelFacts | None = None) -> Decision:
    """What would be chosen after the fix, for the same rows."""
    recipe = plan.recipe.override(fix.changes)
    if plan.adapter:
        recipe = recipe.model_copy(update={"lora": plan.lora})
    gpu, workload = look_up_gpu(recipe.hardware.gpu), plan.workload
    if any(OPTIONS[key].methods for key in fix.changes):  # A method's own option may change its step.
        workload = replace(workload, step=plan.task.workload(plan.data, recipe).step)
    return choose_values(plan.task, recipe, model or plan.model, gpu, workload)


def _fixes(plan: Plan, other_models: Iterable[ModelFacts]) -> tuple[Fix, ...]:
    small = list(_small_changes(plan))
    fixes = [fix for fix in small if replan(plan, fix).memory.fits][:3]
    together: list[Sequence[Fix]] = (
        [*combinations(small, 2), small] if not fixes and replan(plan, _join(small)).memory.fits else []
    )
    fixes += _first_that_fits(plan, [_join(group) for group in together])
    family = plan.model.id.partition("/")[0]
    smaller = [
        model
        for model in other_models
        if model.total_parameters < plan.model.total_parameters and model.gated <= plan.model.gated
        if not (model.hybrid or model.moe or model.fp16_overflow or plan.adapter)
    ]
    smaller.sort(key=lambda model: (not model.id.startswith(family), -model.total_parameters))
    for model in smaller[:4]:
        fix = Fix(f"Use {model.id}", {"model.id": model.id})
        if replan(plan, fix, plan.task.as_trained(model, plan.recipe, plan.workload)).memory.fits:
            fixes.append(fix)
            break
    must_unpack = plan.model.mxfp4 and plan.recipe.quantization.mode in ("4bit", "8bit")
    needed = {"quantization.mode": "none"} if must_unpack else {}  # Else the fix would leave that error.
    larger = [Fix(f"Plan for the {gpu}", {"hardware.gpu": gpu, **needed}) for gpu in _larger_gpus(plan)]
    fixes += _first_that_fits(plan, larger)
    return tuple(fixes)


def _first_that_fits(plan: Plan, tries: list[Fix]) -> list[Fix]:
    return next(([fix] for fix in tries if replan(plan, fix).memory.fits), [])


def _join(fixes: Sequence[Fix]) -> Fix:
    label = ", ".join(fix.label.lower() for fix in fixes).capitalize()
    return Fix(label, {key: value for fix in fixes for key, value in fix.changes.items()})


def _small_changes(plan: Plan) -> Iterator[Fix]:
    """From those that leave the result as it is to those that change it most."""
    recipe, run = plan.recipe, plan.decision.run
    training, lora = recipe.training, recipe.lora
    least = plan.step.least_batch * plan.decision.token_budget.get("split", 1)
    if training.per_device_train_batch_size != "auto" and training.per_device_train_batch_size > least:
        step = training.per_device_train_batch_size * plan.value("training.gradient_accumulation_steps")
        changes = {
            "training.per_device_train_batch_size": least,
            "training.gradient_accumulation_steps": min(step // least, 1024),
        }
        yield Fix(f"Use batch {least} and more accumulation", changes)
    if training.activation_checkpointing is False:
        yield Fix("Turn on activation checkpointing", {"training.activation_checkpointing": True})
    if recipe.model.attn_implementation == "eager" and not plan.model.needs_eager:
        yield Fix("Use sdpa attention", {"model.attn_implementation": "auto"})
    if run.quantization != "4bit" and not (plan.model.prequantized or plan.model.mxfp4):
        yield Fix("Quantize to 4 bits", {"quantization.mode": "4bit"})
    if recipe.quantization.bnb_4bit_compute_dtype == "float32":
        yield Fix("Compute in 16 bits", {"quantization.bnb_4bit_compute_dtype": "auto"})
    if training.mixed_precision == "none":
        yield Fix("Use mixed precision", {"training.mixed_precision": "auto"})
    if recipe.applies("generation.use_vllm") and recipe.generation.use_vllm:
        yield Fix("Turn vLLM off", {"generation.use_vllm": False})
    if recipe.optimizer.optim in ("adamw_torch", "adamw_torch_fused", "paged_adamw_32bit"):
        yield Fix("Use the 8-bit optimizer", {"optimizer.optim": "adamw_8bit"})
    if training.max_length != "auto":
        yield Fix("Let max length follow the rows and the memory", {"training.max_length": "auto"})
    if plan.adapter:
        return
    if lora.use_dora:
        yield Fix("Turn off DoRA", {"lora.use_dora": False})
    if lora.modules_to_save:
        yield Fix("Train no modules in full", {"lora.modules_to_save": []})
    if lora.r > 16:
        yield Fix(
            "Lower the rank to 16", {"lora.r": 16, "lora.lora_alpha": max(1, lora.lora_alpha * 16 // lora.r)}
        )
