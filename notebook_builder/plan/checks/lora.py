"""Checks the LoRA options against the modules that the model really has."""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from ...catalog.architecture import Architecture
from ...catalog.model_facts import ModelFacts, model_types
from ...recipe import Fix, LoraOptions, Problem, Recipe
from ...task import Task
from ..memory.parameters import (
    names_module,
    names_module_or_parent,
    select_trainable,
    target_paths,
)

TARGETS, SAVED, TOP = "lora.target_modules", "lora.modules_to_save", "lora.top_layers"
HEADS = ("lm_head", "embed_out")
ALL_LINEAR = Fix("Adapt all linear layers", {TARGETS: "all-linear"})
ONLY_ATTENTION = Fix("Adapt attention only", {TARGETS: ["q_proj", "k_proj", "v_proj", "o_proj"]})


def check_lora_options(task: Task, recipe: Recipe, model: ModelFacts) -> Iterator[Problem]:
    lora = recipe.lora
    problems = [*_absent_modules(task, recipe)] or [*_targets(lora, model), *_saved(task, recipe, model)]
    if not any(problem.level == "error" for problem in problems):
        problems += _top_layers(lora, model)
    yield from problems
    if lora.use_dora and "8bit" in (recipe.quantization.mode, model.prequantized):
        fixes = [Fix("Turn DoRA off", {"lora.use_dora": False})]
        fixes += [] if model.prequantized else [Fix("Use 4bit", {"quantization.mode": "4bit"})]
        message = "DoRA on 8-bit weights crashes PEFT on a CPU and is untested on a GPU. It works with 4bit."
        yield Problem("error", "lora.use_dora", message, tuple(fixes))
    if not any(problem.level == "error" for problem in problems):
        yield from _experts(lora, model)
        yield from _biases(lora, model)


@lru_cache(maxsize=32)
def _adaptable(architecture: Architecture) -> tuple[str, ...]:
    return tuple(
        target
        for path, module in architecture.named_modules()
        for target in target_paths(architecture, path, module)
    )


def _last_names(paths: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(path.rpartition(".")[2] for path in paths))


def _without(key: str, names: Sequence[str], unwanted: Sequence[str]) -> Fix:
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


def _absent_modules(task: Task, recipe: Recipe) -> Iterator[Problem]:
    """Modules that the config promises, and that this run does not load or never calls."""
    absent = task.absent_modules
    for key in (TARGETS, SAVED):
        names = recipe.get(key)
        if not isinstance(names, str) and (wrong := [name for name in names if name in absent]):
            yield Problem("error", key, absent[wrong[0]], (_without(key, names, wrong),))


def _top_layers(lora: LoraOptions, model: ModelFacts) -> Iterator[Problem]:
    if lora.top_layers == "all" or not model.known:
        return
    shape, fixes = model.architecture, (Fix("Adapt all layers", {TOP: "all"}),)
    depth = max(map(len, shape.stacks.values()))
    if lora.top_layers > depth:
        where = " in a stack" if len(shape.stacks) > 1 else ""
        message = (
            f"{model.id} has only {depth} layers{where}, so the top {lora.top_layers} cannot be adapted."
        )
        yield Problem("error", TOP, message, fixes)
    elif model.modelled:
        ranks, modules = select_trainable(shape, lora).ranks, dict(shape.named_modules())
        adapted = [target for path in ranks for target in target_paths(shape, path, modules[path]) or [path]]
        names = () if isinstance(lora.target_modules, str) else lora.target_modules
        if missed := [name for name in names if not any(names_module(name, path) for path in adapted)]:
            message = f"{', '.join(missed)} would get no adapter: the top {lora.top_layers} layers have none."
            yield Problem("error", TOP, message, (*fixes, _without(TARGETS, names, missed)))


def _targets(lora: LoraOptions, model: ModelFacts) -> Iterator[Problem]:
    names = lora.target_modules
    if isinstance(names, str):
        return
    if not names:
        yield Problem(
            "error", TARGETS, "No layer would get an adapter. Name some, or use all-linear.", (ALL_LINEAR,)
        )
        return
    if heads := [name for name in names if name in HEADS]:
        rest = [name for name in names if name not in heads] or "all-linear"
        saved = list(dict.fromkeys([*lora.modules_to_save, *heads]))
        yield Problem(
            "error",
            TARGETS,
            f"The notebook cannot train an adapter on {heads[0]}. Remove it, or train it in full.",
            (
                _without(TARGETS, names, heads),
                Fix(f"Train {heads[0]} in full", {TARGETS: rest, SAVED: saved}),
            ),
        )
    if both := [name for name in names if any(names_module_or_parent(s, name) for s in lora.modules_to_save)]:
        message = f"{', '.join(both)} cannot both get an adapter and be trained in full. Name it only once."
        yield Problem("error", TARGETS, message, (_without(TARGETS, names, both),))
    if not model.modelled:
        message = "These names could not be checked for this model; all-linear works for any."
        yield Problem("notice", TARGETS, message, (ALL_LINEAR,))
        return
    shape = model.architecture
    paths = [
        *_adaptable(shape),
        *(module.path for module in shape.outer if module.kind in ("embedding", "head")),
    ]
    if wrong := [name for name in names if not any(names_module(name, path) for path in paths)]:
        real = _last_names(_adaptable(shape))
        fixes = (*_respelt(TARGETS, names, wrong, real), ALL_LINEAR, _without(TARGETS, names, wrong))
        yield Problem(
            "error",
            TARGETS,
            f"{model.id} has no linear layer named {' or '.join(wrong)}. It has {', '.join(real)}.",
            fixes[:-1] if fixes[-1] is ALL_LINEAR else fixes,
        )
    for path, module in shape.named_modules() if model.moe else ():
        halves = target_paths(shape, path, module)
        if len(halves) == 2 and sum(any(names_module(n, half) for n in names) for half in halves) == 1:
            pair = _last_names(halves)
            yield Problem(
                "error",
                TARGETS,
                f"The experts keep {' and '.join(pair)} in one tensor, so name both or neither.",
                (Fix("Name both", {TARGETS: list(dict.fromkeys([*names, *pair]))}),),
            )
            break


def _saved(task: Task, recipe: Recipe, model: ModelFacts) -> Iterator[Problem]:
    names, shape = recipe.lora.modules_to_save, task.cost.as_loaded(model.architecture)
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
        yield Problem(
            "error",
            SAVED,
            f"{model.id} has no module named {' or '.join(wrong)}. It has {', '.join(real)}.",
            (*_respelt(SAVED, names, wrong, real), _without(SAVED, names, wrong)),
        )
        return
    if whole := [name for name in names if any(names_module_or_parent(name, path) for path in shape.stacks)]:
        message = (
            f"{whole[0]} holds all the layers, which would leave nothing for an adapter. Name parts of them."
        )
        yield Problem("error", SAVED, message, (_without(SAVED, names, whole),))
        return
    linear = [path for path, module in modules.items() if module.kind == "linear" and module.quantizable]
    quantized = [name for name in names if any(names_module_or_parent(name, path) for path in linear)]
    if quantized and (recipe.quantization.mode != "none" or model.prequantized):
        yield Problem(
            "error",
            SAVED,
            f"{', '.join(quantized)} would be quantized, and quantized weights cannot be trained in full. "
            "Leave it to the adapter, or set quantization.mode to none.",
            (_without(SAVED, names, quantized),),
        )
    elif routers := [name for name in names if name in _routers_and_experts_adapted(shape, recipe.lora)]:
        message = f"{routers[0]} cannot be trained in full while the experts or their router get an adapter."
        yield Problem("error", SAVED, message, (_without(SAVED, names, routers),))
    elif (
        quantized
        and recipe.lora.target_modules == "all-linear"
        and not select_trainable(shape, recipe.lora).ranks
    ):
        message = f"{', '.join(quantized)} holds every target, which would leave nothing for an adapter."
        yield Problem("error", SAVED, message, (_without(SAVED, names, quantized),))


def _routers_and_experts_adapted(architecture: Architecture, lora: LoraOptions) -> set[str]:
    """The names of the modules around the bare tensors that PEFT would adapt."""
    ranks = select_trainable(architecture, lora.model_copy(update={"modules_to_save": ()})).ranks
    return {
        name
        for path, module in architecture.named_modules()
        if module.kind in ("experts", "router") and path in ranks
        for name in module.path.split(".")
    }


def _experts(lora: LoraOptions, model: ModelFacts) -> Iterator[Problem]:
    if not model.moe:
        return
    if model.modelled:
        adapted = bool(_routers_and_experts_adapted(model.architecture, lora))
    else:
        adapted = model.model_type in model_types("adapted_experts") and lora.target_modules == "all-linear"
    if not adapted:
        if model.modelled and lora.target_modules == "all-linear":
            yield Problem(
                "notice", TARGETS, "On this model all-linear adapts attention only, not the experts."
            )
        return
    other_fixes = (ONLY_ATTENTION,) if model.modelled else ()
    for name, label, off in (("lora_dropout", "dropout", 0.0), ("use_dora", "DoRA", False)):
        if getattr(lora, name):
            yield Problem(
                "error",
                f"lora.{name}",
                f"PEFT cannot use {label} on a mixture's experts. Turn it off, or adapt attention only.",
                (Fix(f"Turn {label} off", {f"lora.{name}": off}), *other_fixes),
            )


def _biases(lora: LoraOptions, model: ModelFacts) -> Iterator[Problem]:
    if lora.bias == "none" or not model.modelled:
        return
    ranks = select_trainable(model.architecture, lora).ranks
    named = model.architecture.named_modules()
    if not any(module.bias and (lora.bias == "all" or path in ranks) for path, module in named):
        holders = "The language model has" if lora.bias == "all" else "The adapted layers have"
        message = f"{holders} no biases, so this has no effect."
        yield Problem("warning", "lora.bias", message, (Fix("Do not train biases", {"lora.bias": "none"}),))
