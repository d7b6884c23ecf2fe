"""Finds out about an earlier adapter, from its folder, its zip file or the Hub."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..problems import error
from ..recipe import Fix, LoraOptions, Problem
from ..recipe.problems import quote
from .hub_models import Repository, fetch_repository, hub_file, read_json
from .places import Place, locate

KEY = "model.adapter"
CONFIG = "adapter_config.json"
WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
PLAIN_INITIALISATIONS = (True, False, "gaussian", "orthogonal", "eva")  # They leave the base weights alone.
_SCORE_HEADS = ("classifier", "score", "pre_classifier")
# How PEFT stores the targets of a mixture's experts, and what a recipe calls them.
_EXPERT_NAMES = {"gate_up_proj": ("gate_proj", "up_proj")}
NEW_ADAPTER = Fix("Start a new adapter", {KEY: ""})


@dataclass(frozen=True)
class AdapterFacts:
    id: str  # as the notebook should load it; a folder as an absolute path
    lora: LoraOptions | None = None  # None: its config could not be seen
    base_model: str | None = None
    task_type: str | None = None
    is_folder: bool = False  # A zip file too.
    problems: tuple[Problem, ...] = ()


def look_up_adapter(named: str) -> AdapterFacts:
    """Never raises: what is wrong, or could not be checked, is in `problems`."""
    place = locate(named, CONFIG, needs_owner=True)
    if not place.problem:
        return replace(_read(place), is_folder=place.is_folder)
    if place.is_folder and place.id.endswith((*WEIGHTS, CONFIG)):
        cause = "is one of an adapter's files. Name the folder that holds it, or its zip."
        return _refused("adapter_file_named", place, cause)
    problem = place.problem_for(KEY, "Its size is a guess here; the notebook checks that it fits the model.")
    problem = replace(problem, fixes=(NEW_ADAPTER,) if problem.level == "error" else ())
    return AdapterFacts(place.id, is_folder=place.is_folder, problems=(problem,))


def _read(place: Place) -> AdapterFacts:
    file = place.folder / CONFIG if place.folder else hub_file(place.id, "main", CONFIG)
    if not (file and file.exists()):
        return _not_an_adapter(place)
    config, names = read_json(file) or {}, _file_names(place)
    try:
        kind, start = config["peft_type"], config.get("init_lora_weights", True)
        lora = _lora_options(config) if kind == "LORA" else None
    except (ArithmeticError, AttributeError, KeyError, TypeError, ValueError):
        cause = f"cannot load: its {CONFIG} is not an adapter's config."
        return _refused("bad_adapter_config", place, cause)
    if lora is None:
        cause = f"is an adapter of the type {quote(kind)}. Only LoRA can be continued."
        return _refused("adapter_not_lora", place, cause)
    if start not in PLAIN_INITIALISATIONS:
        cause = (
            f"was started with {quote(start)}, and does not fit the model's own weights. "
            "Name the finished run's adapter folder, not a checkpoint."
        )
        return _refused("adapter_rewrote_base", place, cause)
    if names.isdisjoint(WEIGHTS):
        return _refused("no_weights", place, f"has no weights ({WEIGHTS[0]}). Copy or upload it again.")
    base, task = (config.get(name) for name in ("base_model_name_or_path", "task_type"))
    return AdapterFacts(
        place.id,
        lora,
        base_model=base if isinstance(base, str) and base.isprintable() and 0 < len(base) <= 1000 else None,
        task_type=task[:40] if isinstance(task, str) else None,
    )


def _file_names(place: Place) -> set[str]:
    if place.folder:
        return {path.name for path in place.folder.iterdir()}
    listing = fetch_repository(place.id, "main")
    if isinstance(listing, Repository) and listing.sizes:
        return set(listing.sizes)
    # Some mirrors serve files and no listing.
    return {*WEIGHTS}


def _lora_options(config: Mapping[str, Any]) -> LoraOptions:
    """The options that would give an adapter of this size. Raises where the config is not one."""
    targets = config.get("target_modules")
    paths = [] if isinstance(targets, str) else [*(targets or ()), *(config.get("target_parameters") or ())]
    leaves = sorted({path.removesuffix(".weight").rpartition(".")[2] for path in paths})
    numbers = [re.search(r"(?:^|\.)(\d+)\.", path) for path in paths]
    layers = {number[1] for number in numbers if number} if all(numbers) else set()
    chosen = config.get("layers_to_transform")
    return LoraOptions(
        r=config.get("r", 8),
        lora_alpha=min(max(round(float(config.get("lora_alpha", 8))), 1), 4096),  # Only r decides the size.
        lora_dropout=config.get("lora_dropout", 0.0),
        # A regular expression counts as every layer, which is the most that it can match.
        target_modules=tuple(n for leaf in leaves for n in _EXPERT_NAMES.get(leaf, [leaf])) or "all-linear",
        bias=config.get("bias", "none"),
        use_rslora=config.get("use_rslora", False),
        use_dora=config.get("use_dora", False),
        modules_to_save=tuple(
            name for name in config.get("modules_to_save") or () if name not in _SCORE_HEADS
        ),
        top_layers=1 if isinstance(chosen, int) else len(chosen or layers) or "all",
    )


def _not_an_adapter(place: Place) -> AdapterFacts:
    if place.folder and hub_file(place.id, "main", f"adapter/{CONFIG}"):
        cause = "is a run's output folder. Its adapter is in the folder adapter."
        fix = Fix("Use that adapter", {KEY: str(place.folder / "adapter")})
        return _refused("output_folder_named", place, cause, fix)
    if hub_file(place.id, "main", "config.json"):
        fix = Fix("Train it as the model", {"model.id": place.id, "model.revision": "main", KEY: ""})
        return _refused("adapter_is_a_model", place, "is a whole model, not an adapter.", fix)
    return _refused("not_an_adapter", place, f"has no {CONFIG}, so it is not an adapter.")


def _refused(code: str, place: Place, cause: str, fix: Fix = NEW_ADAPTER) -> AdapterFacts:
    return AdapterFacts(place.id, problems=(error(code, KEY, f"{quote(place.id)} {cause}", fix),))
