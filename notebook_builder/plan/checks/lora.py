"""Checks the LoRA options against the modules that the model really has."""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from ...catalog.adapters import NEW_ADAPTER
from ...catalog.architecture import Architecture
from ...catalog.model_facts import model_types
from ...problems import error, notice, warning
from ...recipe import Fix, LoraOptions, Problem
from ..memory.parameters import names_module, names_module_or_parent, select_trainable, target_paths
from ..plan import Plan

TARGETS, SAVED, TOP = "lora.target_modules", "lora.modules_to_save", "lora.top_layers"
HEADS = ("lm_head", "embed_out")
ALL_LINEAR = Fix("Adapt all linear layers", {TARGETS: "all-linear"})
ONLY_ATTENTION = Fix("Adapt attention only", {TARGETS: ["q_proj", "k_proj", "v_proj", "o_proj"]})


def check_lora_options(plan: Plan) -> Iterator[Problem]:
    lora, model = plan.lora, plan.model
    if lora.use_dora and "8bit" in (plan.recipe.quantization.mode, model.prequantized):
        key = "model.adapter" if plan.adapter else "lora.use_dora"
        without = NEW_ADAPTER if plan.adapter else Fix("Turn DoRA off", {key: False})
        four_bits = [] if model.prequantized else [Fix("Use 4bit", {"quantization.mode": "4bit"})]
        message = "DoRA on 8-bit weights crashes PEFT on a CPU and is untested on a GPU. It works with 4bit."
        yield error("dora_8bit", key, message, without, *four_bits)
    if plan.adapter:
        return
    # Each stage takes the names that the earlier ones checked as sound.
    for stage in ((_targets, _saved), (_top_layers,), (_experts, _biases)):
        problems = [problem for check in stage for problem in check(plan)]
        yield from problems
        if any(problem.level == "error" for problem in problems):
            return


@lru_cache(maxsize=32)
def _adaptable(architecture: Architecture) -> tuple[str, ...]:
    return tuple(
        target
        for path, module in architecture.named_modules()
        for target in target_paths(architecture, path, module)
    )


def _last_names(paths: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(path.rpartition(".")[2] for path in paths))


def without_modules(key: str, names: Sequence[str], unwanted: Sequence[str]) -> Fix:
    rest = [name for name in names if name not in unwanted]
    if key == TARGETS and not rest:
        return ALL_LINEAR
    return Fix(f"Remove {', '.join(unwanted)}", {key: rest})


def _respelt(key: str, names: Sequence[str], wrong: Sequence[str], real: Sequence[str]) -> tuple[Fix, ...]:
    """A fix for slips of the keyboard, if that is what all the wrong names are."""
    close = {name: difflib.get_close_matches(name.lower(), real, n=2, cutoff=0.85) for name in wrong}
    if not all(len(matches) == 1 for matches in close.values()):
        return ()
    mended = list(dict.fromkeys(close[name][0] if name in close else name for name in names))
    return (Fix(f"Use {', '.join(mended)}", {key: mended}),)


def _top_layers(plan: Plan) -> Iterator[Problem]:
    lora, model = plan.lora, plan.model
    if lora.top_layers == "all" or not model.known:
        return
    shape, all_layers = model.architecture, Fix("Adapt all layers", {TOP: "all"})
    depth = max(map(len, shape.stacks.values()))
    if lora.top_layers > depth:
        where = " in a stack" if len(shape.stacks) > 1 else ""
        message = (
            f"{model.id} has only {depth} layers{where}, so the top {lora.top_layers} cannot be adapted."
        )
        yield error("too_many_top_layers", TOP, message, all_layers)
    elif model.modelled:
        ranks, modules = select_trainable(shape, lora).ranks, dict(shape.named_modules())
        adapted = [target for path in ranks for target in target_paths(shape, path, modules[path]) or [path]]
        names = () if isinstance(lora.target_modules, str) else lora.target_modules
        if missed := [name for name in names if not any(names_module(name, path) for path in adapted)]:
            message = f"{', '.join(missed)} would get no adapter: the top {lora.top_layers} layers have none."
            fix = without_modules(TARGETS, names, missed)
            yield error("target_not_in_top_layers", TOP, message, all_layers, fix)


def _targets(plan: Plan) -> Iterator[Problem]:
    lora, model, names = plan.lora, plan.model, plan.lora.target_modules
    if isinstance(names, str):
        return
    if not names:
        message = "No layer would get an adapter. Name some, or use all-linear."
        yield error("no_targets", TARGETS, message, ALL_LINEAR)
        return
    if heads := [name for name in names if name in HEADS]:
        rest = [name for name in names if name not in heads] or "all-linear"
        saved = list(dict.fromkeys([*lora.modules_to_save, *heads]))
        message = f"The notebook cannot train an adapter on {heads[0]}. Remove it, or train it in full."
        fixes = (
            without_modules(TARGETS, names, heads),
            Fix(f"Train {heads[0]} in full", {TARGETS: rest, SAVED: saved}),
        )
        yield error("adapter_on_head", TARGETS, message, *fixes)
    if both := [name for name in names if any(names_module_or_parent(s, name) for s in lora.modules_to_save)]:
        message = f"{', '.join(both)} cannot both get an adapter and be trained in full. Name it only once."
        yield error("adapted_and_saved", TARGETS, message, without_modules(TARGETS, names, both))
    if not model.modelled:
        message = "These names could not be checked for this model; all-linear works for any."
        yield notice("targets_unchecked", TARGETS, message, ALL_LINEAR)
        return
    shape = model.architecture
    paths = [
        *_adaptable(shape),
        *(module.path for module in shape.outer if module.kind in ("embedding", "head")),
    ]
    if wrong := [name for name in names if not any(names_module(name, path) for path in paths)]:
        real = _last_names(_adaptable(shape))
        remove = [without_modules(TARGETS, names, wrong)] if len(wrong) < len(names) else []
        offers = [*_respelt(TARGETS, names, wrong, real), ALL_LINEAR, *remove]
        message = f"{model.id} has no linear layer named {' or '.join(wrong)}. It has {', '.join(real)}."
        yield error("unknown_target", TARGETS, message, *offers)
    for path, module in shape.named_modules() if model.moe else ():
        halves = target_paths(shape, path, module)
        if len(halves) == 2 and sum(any(names_module(n, half) for n in names) for half in halves) == 1:
            pair = _last_names(halves)
            message = f"The experts keep {' and '.join(pair)} in one tensor, so name both or neither."
            fix = Fix("Name both", {TARGETS: list(dict.fromkeys([*names, *pair]))})
            yield error("expert_halves", TARGETS, message, fix)
            break


def _saved(plan: Plan) -> Iterator[Problem]:
    lora, model = plan.lora, plan.model
    names, shape = lora.modules_to_save, plan.task.cost.as_loaded(model.architecture)
    if not (names and model.modelled):
        return
    modules = dict(shape.named_modules())
    # A bare tensor, such as a stack of experts, is not a module that PEFT could copy.
    paths = [
        path.rpartition(".")[0] if module.kind in ("experts", "other") else path
        for path, module in modules.items()
    ]
    if wrong := [name for name in names if not any(names_module_or_parent(name, path) for path in paths)]:
        real = _last_names(
            path for path, module in modules.items() if module.kind in ("head", "embedding", "norm")
        )
        message = f"{model.id} has no module named {' or '.join(wrong)}. It has {', '.join(real)}."
        fix = without_modules(SAVED, names, wrong)
        yield error("unknown_module", SAVED, message, *_respelt(SAVED, names, wrong, real), fix)
        return
    if whole := [name for name in names if any(names_module_or_parent(name, path) for path in shape.stacks)]:
        message = (
            f"{whole[0]} holds all the layers, which would leave nothing for an adapter. Name parts of them."
        )
        yield error("saved_all_layers", SAVED, message, without_modules(SAVED, names, whole))
        return
    linear = [path for path, module in modules.items() if module.kind == "linear" and module.quantizable]
    quantized = [name for name in names if any(names_module_or_parent(name, path) for path in linear)]
    if quantized and (plan.recipe.quantization.mode != "none" or model.prequantized):
        message = (
            f"{', '.join(quantized)} would be quantized, and quantized weights cannot be trained in full. "
            "Leave it to the adapter, or set quantization.mode to none."
        )
        yield error("saved_quantized", SAVED, message, without_modules(SAVED, names, quantized))
    elif routers := [name for name in names if name in _routers_and_experts_adapted(shape, lora)]:
        message = f"{routers[0]} cannot be trained in full while the experts or their router get an adapter."
        yield error("saved_router", SAVED, message, without_modules(SAVED, names, routers))
    elif quantized and lora.target_modules == "all-linear" and not select_trainable(shape, lora).ranks:
        message = f"{', '.join(quantized)} holds every target, which would leave nothing for an adapter."
        yield error("saved_all_targets", SAVED, message, without_modules(SAVED, names, quantized))


def _routers_and_experts_adapted(architecture: Architecture, lora: LoraOptions) -> set[str]:
    """The names of the modules around the bare tensors that PEFT would adapt."""
    ranks = select_trainable(architecture, lora.model_copy(update={"modules_to_save": ()})).ranks
    return {
        name
        for path, module in architecture.named_modules()
        if module.kind in ("experts", "router") and path in ranks
        for name in module.path.split(".")
    }


def _experts(plan: Plan) -> Iterator[Problem]:
    lora, model = plan.lora, plan.model
    if not model.moe:
        return
    if model.modelled:
        adapted = bool(_routers_and_experts_adapted(model.architecture, lora))
    else:
        adapted = model.model_type in model_types("adapted_experts") and lora.target_modules == "all-linear"
    if not adapted:
        if model.modelled and lora.target_modules == "all-linear":
            message = "On this model all-linear adapts attention only, not the experts."
            yield notice("experts_not_adapted", TARGETS, message)
        return
    other_fixes = (ONLY_ATTENTION,) if model.modelled else ()
    for name, label, off in (("lora_dropout", "dropout", 0.0), ("use_dora", "DoRA", False)):
        if getattr(lora, name):
            message = f"PEFT cannot use {label} on a mixture's experts. Turn it off, or adapt attention only."
            fix = Fix(f"Turn {label} off", {f"lora.{name}": off})
            yield error("variant_on_experts", f"lora.{name}", message, fix, *other_fixes)


def _biases(plan: Plan) -> Iterator[Problem]:
    lora, model = plan.lora, plan.model
    if lora.bias == "none" or not model.modelled:
        return
    ranks = select_trainable(model.architecture, lora).ranks
    named = model.architecture.named_modules()
    if not any(module.bias and (lora.bias == "all" or path in ranks) for path, module in named):
        holders = "The language model has" if lora.bias == "all" else "The adapted layers have"
        message = f"{holders} no biases, so this has no effect."
        yield warning("no_biases", "lora.bias", message, Fix("Do not train biases", {"lora.bias": "none"}))
