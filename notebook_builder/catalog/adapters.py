"""Finds out about an earlier adapter, from its folder, its zip file or the Hub."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from lora_kit.train.adapter_zip import names_a_zip, unzip_adapter

from ..recipe import Fix, LoraOptions, Problem
from ..recipe.problems import quote
from .hub_models import Repository, fetch_file, fetch_repository, hub_file, is_folder
from .model_problems import HUB_ID

KEY = "model.adapter"
CONFIG = "adapter_config.json"
WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
TOKENIZER = ("tokenizer_config.json", "tokenizer.json")
PLAIN_STARTS = (True, False, "gaussian", "orthogonal", "eva")  # They leave the base weights alone.
MAX_CONFIG_BYTES = 2**20
_HUB_ADDRESS = re.compile(r"(?:https?://)?(?:www\.)?(?:huggingface\.co|hf\.co)/([^/?#]+/[^/?#]+).*", re.I)
_SCORE_HEADS = ("classifier", "score", "pre_classifier")
# How PEFT stores the targets of a mixture's experts, and what a recipe calls them.
_EXPERT_NAMES = {"gate_up_proj": ("gate_proj", "up_proj")}
START_AFRESH = Fix("Start a new adapter", {KEY: ""})


@dataclass(frozen=True)
class AdapterFacts:
    id: str  # as the notebook should load it; a folder as an absolute path
    lora: LoraOptions | None = None  # None: its config could not be seen
    base_model: str | None = None
    task_type: str | None = None
    is_folder: bool = False  # A zip file too.
    has_tokenizer: bool = False  # The notebook then uses it in place of the model's.
    problems: tuple[Problem, ...] = ()


def look_up_adapter(place: str) -> AdapterFacts:
    """Never raises: what is wrong, or could not be checked, is in `problems`."""
    text = place.strip()
    if is_folder(text):
        folder = Path(text).expanduser().resolve()
        try:
            return replace(_from_folder(folder), is_folder=True)
        except OSError as error:
            return _refused(str(folder), f"The folder {quote(str(folder))} cannot be read: {error.strerror}.")
    if names_a_zip(text) and "://" not in text:
        return _from_zip(text)
    if address := _HUB_ADDRESS.fullmatch(text):
        text = address[1]
    if "/" in text and HUB_ID.fullmatch(text) and "--" not in text and ".." not in text:
        return _from_hub(text)
    if "://" in text:
        return _refused(text, f"{quote(text)} is an address. Give a Hub id such as owner/name, or a folder.")
    if text.endswith((*WEIGHTS, CONFIG)):
        message = f"{quote(text)} is one of an adapter's files. Name the folder that holds it, or its zip."
        return _refused(text, message)
    cause = f"There is no folder {quote(text)} here, so it must be there where the notebook runs."
    return replace(_unseen(text, "notice", cause), is_folder=True)


def unzipped_folder(place: str) -> Path | None:
    """Where a zipped adapter of this machine is unpacked. Raises RuntimeError for a zip that will not do."""
    named = Path(place.strip())
    # Asking for its folder first keeps a stranger's text from the disk.
    if not (names_a_zip(place) and is_folder(str(named.parent))):
        return None
    try:
        if not (file := named.expanduser().resolve()).is_file():
            return None
        folder = _unzip_once(file, file.stat().st_size, file.stat().st_mtime_ns)
        return folder if folder.is_dir() else Path(unzip_adapter(file))
    except OSError as error:
        raise RuntimeError(f"{quote(place)} cannot be unpacked: {error.strerror}.") from None


@lru_cache(maxsize=8)
def _unzip_once(file: Path, _size: int, _modified: int) -> Path:
    return Path(unzip_adapter(file))


def _from_zip(text: str) -> AdapterFacts:
    try:
        folder = unzipped_folder(text)
    except RuntimeError as error:
        return _refused(text, str(error))
    if folder is None:
        cause = f"There is no file {quote(text)} here. Upload it to where the notebook runs, before Run all."
        return replace(_unseen(text, "notice", cause), is_folder=True)
    file, names = Path(text).expanduser().resolve(), {path.name for path in folder.iterdir()}
    return replace(_read(str(file), folder / CONFIG, names), is_folder=True)


def _from_folder(folder: Path) -> AdapterFacts:
    names = {path.name for path in folder.iterdir()}
    if CONFIG not in names and (folder / "adapter" / CONFIG).is_file():
        message = f"{quote(str(folder))} is a run's output folder. Its adapter is in the folder adapter."
        return _refused(str(folder), message, Fix("Use that adapter", {KEY: str(folder / "adapter")}))
    if CONFIG not in names:
        return _no_adapter(str(folder), "config.json" in names)
    return _read(str(folder), folder / CONFIG, names)


def _from_hub(repo_id: str) -> AdapterFacts:
    config, shown = fetch_file(repo_id, "main", CONFIG), quote(repo_id)
    if isinstance(config, Path):
        listing = fetch_repository(repo_id, "main")
        if isinstance(listing, Repository) and listing.sizes:
            return _read(repo_id, config, set(listing.sizes))
        # Some mirrors serve files and no listing.
        return _read(repo_id, config, {*WEIGHTS, *(n for n in TOKENIZER if hub_file(repo_id, "main", n))})
    if config in ("no file", "no revision", "too large"):
        return _no_adapter(repo_id, hub_file(repo_id, "main", "config.json") is not None)
    if config == "gated":
        return _unseen(repo_id, "notice", f"{shown} is gated, so the notebook reads it with your token.")
    if config == "unreachable":
        return _unseen(repo_id, "warning", f"The Hub could not be asked about {shown}.")
    # The Hub answers alike for a private adapter and for none, and adapters are pushed as private.
    cause = (
        f"There is no public adapter or folder {shown}: check the spelling. If it is private, the notebook "
        "reads it with your token."
    )
    return _unseen(repo_id, "warning", cause)


def _read(place: str, file: Path, names: set[str]) -> AdapterFacts:
    shown = quote(place)
    try:
        config = dict(json.loads(file.read_bytes() if file.stat().st_size <= MAX_CONFIG_BYTES else b""))
        kind, start = config["peft_type"], config.get("init_lora_weights", True)
        lora = _lora_options(config) if kind == "LORA" else None
    except (ArithmeticError, AttributeError, KeyError, OSError, RecursionError, TypeError, ValueError):
        return _refused(place, f"The {CONFIG} of {shown} is not an adapter's config, so it cannot load.")
    if lora is None:
        return _refused(
            place, f"{shown} is an adapter of the type {quote(kind)}. Only LoRA can be continued."
        )
    if start not in PLAIN_STARTS:
        message = (
            f"{shown} was started with {quote(start)}, and does not fit the model's own weights. "
            "Name the finished run's adapter folder, not a checkpoint."
        )
        return _refused(place, message)
    if names.isdisjoint(WEIGHTS):
        return _refused(place, f"{shown} has no weights ({WEIGHTS[0]}). Copy or upload it again.")
    base, task = (config.get(name) for name in ("base_model_name_or_path", "task_type"))
    return AdapterFacts(
        place,
        lora,
        base_model=base if isinstance(base, str) and base.isprintable() and 0 < len(base) <= 1000 else None,
        task_type=task[:40] if isinstance(task, str) else None,
        has_tokenizer=names.issuperset(TOKENIZER),
    )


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


def _no_adapter(place: str, is_model: bool) -> AdapterFacts:
    if not is_model:
        return _refused(place, f"{quote(place)} has no {CONFIG}, so it is not an adapter.")
    fix = Fix("Train it as the model", {"model.id": place, "model.revision": "main", KEY: ""})
    return _refused(place, f"{quote(place)} is a whole model, not an adapter.", fix)


def _refused(place: str, message: str, fix: Fix = START_AFRESH) -> AdapterFacts:
    return AdapterFacts(place, problems=(Problem("error", KEY, message, (fix,)),))


def _unseen(place: str, level: Literal["warning", "notice"], cause: str) -> AdapterFacts:
    message = f"{cause} Its size is a guess here; the notebook checks that it fits the model."
    return AdapterFacts(place, problems=(Problem(level, KEY, message),))
