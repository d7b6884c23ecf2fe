"""Whether an earlier adapter suits this run, and whether a new one can start as asked."""

from collections.abc import Iterator
from pathlib import PurePath

from lora_kit.train.adapter_zip import names_a_zip
from lora_kit.train.base_names import may_be_copy

from ...catalog.adapters import KEY, START_AFRESH, AdapterFacts
from ...catalog.model_problems import use_model
from ...recipe import Fix, Problem
from ...recipe.problems import quote
from ..memory.parameters import select_trainable
from ..plan import Plan
from .lora import ONLY_ATTENTION

START = "lora.init_lora_weights"
USUAL_START = Fix("Use the default initialisation", {START: "default"})
ADAPTER_TYPES = {
    "CAUSAL_LM": "writing text",
    "SEQ_2_SEQ_LM": "an encoder-decoder model",
    "SEQ_CLS": "scoring answers",
}


def check_adapter(plan: Plan) -> Iterator[Problem]:
    if plan.adapter:
        yield from plan.adapter.problems
        for check in (_base_model, _adapter_type, _place, _reference, _dora):
            yield from check(plan, plan.adapter)
    elif plan.lora.init_lora_weights not in ("default", "gaussian"):
        yield from _initialisation(plan)


def _base_model(plan: Plan, adapter: AdapterFacts) -> Iterator[Problem]:
    base, model = adapter.base_model, plan.model
    unquantized = model.base_model if model.prequantized else None
    if not base or base.lower() in (model.id.lower(), (unquantized or "").lower()):
        return
    message = f"This adapter was trained on {quote(base)}, not on {quote(model.id)}."
    if model.is_folder or may_be_copy(base, model.id):
        yield Problem(
            "warning", KEY, f"{message} That is fine only if both hold the same model.", use_model(base)
        )
    else:
        message += " On other weights it would not load, or would do harm."
        yield Problem("error", KEY, message, (*use_model(base), START_AFRESH))


def _adapter_type(plan: Plan, adapter: AdapterFacts) -> Iterator[Problem]:
    task = plan.task.adapter_type
    if adapter.task_type in (None, task) or (adapter.task_type, task) == ("CAUSAL_LM", "SEQ_CLS"):
        return
    made_for = ADAPTER_TYPES.get(adapter.task_type or "", quote(adapter.task_type))
    wanted, fixes = ADAPTER_TYPES.get(task or "", plan.task.model_kind), [START_AFRESH]
    if adapter.task_type == "SEQ_CLS" and plan.recipe.applies("rewards.use"):
        use = [*(name for name in plan.recipe.rewards.use if name != "model"), "model"]
        fixes.insert(
            0, Fix("Use it as a reward", {KEY: "", "rewards.use": use, "rewards.model_id": adapter.id})
        )
    yield Problem(
        "error",
        KEY,
        f"This adapter is for {made_for}, and this run needs one for {wanted}.",
        tuple(fixes),
    )


def _place(plan: Plan, adapter: AdapterFacts) -> Iterator[Problem]:
    output = plan.recipe.output
    # `name/adapter` reads as a Hub id where this machine has no such folder.
    roots = {output.storage == "drive", plan.value("output.storage") == "drive"}  # Auto may end up in either.
    folders = [
        PurePath("/content/drive/MyDrive" if on_drive else "", output.output_dir) for on_drive in roots
    ]
    places = (adapter.id, plan.recipe.model.adapter)
    inside = any(PurePath(place).is_relative_to(folder) for place in places for folder in folders)
    if inside and (adapter.is_folder or (adapter.lora is None and adapter.id.endswith("/adapter"))):
        other = f"{output.output_dir.rstrip('/')}-{plan.task.method}"
        message = "The earlier adapter is inside this folder, which a new run rearranges."
        yield Problem(
            "error", "output.output_dir", message, (Fix(f"Use {other}", {"output.output_dir": other}),)
        )
    if adapter.is_folder and adapter.lora and not plan.gpu.is_cpu:
        message = "This is a folder, so the notebook runs only where that folder is."
        if names_a_zip(adapter.id):
            message = (
                f"The notebook looks for {quote(plan.recipe.model.adapter)}. Upload it there before Run all."
            )
        yield Problem("notice", KEY, message)


def _reference(plan: Plan, adapter: AdapterFacts) -> Iterator[Problem]:
    compares = plan.step.reference
    targets = adapter.lora.target_modules if adapter.lora else ()
    if compares and any(name in targets for name in ("embed_tokens", "wte", "embed_in", "word_embeddings")):
        message = (
            "TRL leaves an adapter on the embeddings out of the reference model. Merge this adapter, and "
            "train the merged model instead."
        )
        yield Problem("error", KEY, message, (START_AFRESH,))
    if "lm_head" in targets and (reason := plan.task.unsupported.get("adapter_on_head")):
        yield Problem("error", KEY, reason, (START_AFRESH,))


def _dora(plan: Plan, adapter: AdapterFacts) -> Iterator[Problem]:
    if plan.lora.use_dora and "8bit" in (plan.recipe.quantization.mode, plan.model.prequantized):
        four_bits = [] if plan.model.prequantized else [Fix("Use 4bit", {"quantization.mode": "4bit"})]
        message = "This adapter uses DoRA, which crashes PEFT on 8-bit weights."
        yield Problem("error", KEY, message, (*four_bits, START_AFRESH))


def _initialisation(plan: Plan) -> Iterator[Problem]:
    lora, model = plan.lora, plan.model
    start, shape = lora.init_lora_weights, plan.task.cost.as_loaded(model.architecture)
    if model.prequantized or plan.value("quantization.mode") != "none":
        unquantized = [] if model.prequantized else [Fix("Do not quantize", {"quantization.mode": "none"})]
        message = f"{start} works only on unquantized weights."
        yield Problem("error", START, message, (*unquantized, USUAL_START))
    if start == "orthogonal" and lora.r % 2:
        even = Fix(f"Use rank {lora.r + 1}", {"lora.r": lora.r + 1})
        yield Problem("error", START, f"orthogonal needs an even rank, not {lora.r}.", (even, USUAL_START))
    ranks = select_trainable(shape, lora).ranks
    adapted = [module for path, module in shape.named_modules() if path in ranks]
    unknown_experts = model.moe and not model.modelled and lora.target_modules == "all-linear"
    if unknown_experts or any(module.kind in ("experts", "router") for module in adapted):
        message = f"PEFT cannot use {start} on a mixture's experts."
        yield Problem(
            "error", START, message, (USUAL_START, ONLY_ATTENTION) if model.modelled else (USUAL_START,)
        )
    elif start != "orthogonal" and model.modelled:
        widths = [min(module.inputs, module.outputs) for module in adapted if module.kind == "linear"]
        if (most := min(widths, default=lora.r)) < lora.r:
            message = f"With {start} the rank cannot pass {most:,}, the width of the narrowest adapted layer."
            yield Problem("error", START, message, (Fix(f"Use rank {most}", {"lora.r": most}), USUAL_START))
