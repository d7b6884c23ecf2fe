"""Whether an earlier adapter suits this run, and whether a new one can start as asked."""

from collections.abc import Iterator
from pathlib import PurePath

from lora_kit.train.adapter_zip import names_a_zip
from lora_kit.train.base_names import may_be_copy

from ...catalog.adapters import KEY, NEW_ADAPTER, AdapterFacts
from ...problems import LOCAL_FOLDER, error, notice, use_model, warning
from ...recipe import Fix, Problem
from ...recipe.problems import quote
from ..memory.parameters import select_trainable
from ..plan import Plan
from .lora import ONLY_ATTENTION

INIT = "lora.init_lora_weights"
DEFAULT_INIT = Fix("Use the default initialisation", {INIT: "default"})


def check_adapter(plan: Plan) -> Iterator[Problem]:
    if plan.adapter:
        yield from plan.adapter.problems
        yield from _base_model(plan, plan.adapter)
        yield from _place(plan, plan.adapter)
    elif plan.lora.init_lora_weights not in ("default", "gaussian"):
        yield from _initialisation(plan)


def _base_model(plan: Plan, adapter: AdapterFacts) -> Iterator[Problem]:
    base, model = adapter.base_model, plan.model
    unquantized = model.base_model if model.prequantized else None
    if not base or base.lower() in (model.id.lower(), (unquantized or "").lower()):
        return
    message = f"This adapter was trained on {quote(base)}, not on {quote(model.id)}."
    if model.is_folder or may_be_copy(base, model.id):
        message = f"{message} That is fine only if both hold the same model."
        yield warning("adapter_maybe_other_base", KEY, message, *use_model(base))
    else:
        message += " On other weights it would not load, or would do harm."
        yield error("adapter_other_base", KEY, message, *use_model(base), NEW_ADAPTER)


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
        other = f"{output.output_dir.rstrip('/')}-{plan.recipe.method}"
        message = "The earlier adapter is inside this folder, which a new run rearranges."
        fix = Fix(f"Use {other}", {"output.output_dir": other})
        yield error("adapter_in_output_folder", "output.output_dir", message, fix)
    if adapter.is_folder and adapter.lora and not plan.gpu.is_cpu:
        upload = f"The notebook looks for {quote(plan.recipe.model.adapter)}. Upload it there before Run all."
        yield notice("local_folder", KEY, upload if names_a_zip(adapter.id) else LOCAL_FOLDER)


def _initialisation(plan: Plan) -> Iterator[Problem]:
    lora, model = plan.lora, plan.model
    start, shape = lora.init_lora_weights, plan.task.cost.as_loaded(model.architecture)
    if model.prequantized or plan.value("quantization.mode") != "none":
        unquantized = [] if model.prequantized else [Fix("Do not quantize", {"quantization.mode": "none"})]
        message = f"{start} works only on unquantized weights."
        yield error("init_needs_unquantized", INIT, message, *unquantized, DEFAULT_INIT)
    if start == "orthogonal" and lora.r % 2:
        even = Fix(f"Use rank {lora.r + 1}", {"lora.r": lora.r + 1})
        message = f"orthogonal needs an even rank, not {lora.r}."
        yield error("init_needs_even_rank", INIT, message, even, DEFAULT_INIT)
    ranks = select_trainable(shape, lora).ranks
    adapted = [module for path, module in shape.named_modules() if path in ranks]
    unknown_experts = model.moe and not model.modelled and lora.target_modules == "all-linear"
    if unknown_experts or any(module.kind in ("experts", "router") for module in adapted):
        message = f"PEFT cannot use {start} on a mixture's experts."
        fixes = [DEFAULT_INIT, ONLY_ATTENTION] if model.modelled else [DEFAULT_INIT]
        yield error("init_on_experts", INIT, message, *fixes)
    elif start != "orthogonal" and model.modelled:
        widths = [min(module.inputs, module.outputs) for module in adapted if module.kind == "linear"]
        if (max_rank := min(widths, default=lora.r)) < lora.r:
            message = (
                f"With {start} the rank cannot pass {max_rank:,}, the width of the narrowest adapted layer."
            )
            fix = Fix(f"Use rank {max_rank}", {"lora.r": max_rank})
            yield error("init_rank_too_high", INIT, message, fix, DEFAULT_INIT)
