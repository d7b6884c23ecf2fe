"""Finds out about a model: from the catalog, from a folder, or from the Hub."""

import difflib
import json
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

from cachetools import cached

from lora_kit.runtime.weight_files import loaded_weight_files

from ..problems import error, notice, use_model, warning
from ..recipe import Fix, Problem
from ..recipe.problems import quote
from .hub_models import (
    HUB_ID,
    Failure,
    Repository,
    answer_cache,
    fetch_file,
    fetch_repository,
    hub_key,
    is_folder,
    is_hub_id,
    read_json,
)
from .model_facts import ModelFacts, facts_from_config, guess_facts, size_from_name
from .model_problems import KEY, adapter_only, config_refusal, is_gguf, other_format
from .places import HUB_ADDRESS, unreadable_folder

_FORMAT_SUFFIX = re.compile(r"[-_.](unsloth|bnb|gguf|gptq|awq|fp8|mlx|exl\d|int[48]|[48]bit)\b.*", re.I)


@cache
def _rows_of(name: str) -> list[dict[str, Any]]:
    return json.loads(Path(__file__).with_name(f"{name}.json").read_text(encoding="utf-8"))


@cache
def _catalog() -> dict[str, dict[str, Any]]:
    rows = [row for name in ("models", "encoders", "media_models") for row in _rows_of(name)]
    return {row["id"].lower(): row for row in rows}


@cache
def _catalog_facts(key: str) -> ModelFacts:
    row = _catalog()[key]
    facts = facts_from_config(row["id"], row["config"], row["stored_parameters"])
    return replace(facts, licence=row["licence"], gated=row["gated"])


def catalog_models() -> list[ModelFacts]:
    """Those that can be trained on text alone."""
    return [_catalog_facts(row["id"].lower()) for row in _rows_of("models")]


def catalog_encoders() -> list[ModelFacts]:
    return [_catalog_facts(row["id"].lower()) for row in _rows_of("encoders")]


def catalog_media_models() -> list[ModelFacts]:
    """Those that are trained only on images, or on speech."""
    return [_catalog_facts(row["id"].lower()) for row in _rows_of("media_models")]


def catalog_config(model_id: str) -> dict[str, object]:
    return _catalog()[model_id.lower()]["config"]


def catalog_configs(encoders: bool = False) -> dict[str, dict[str, Any]]:
    """The part of config.json that decides the shape of each of `catalog_models` or of the encoders, by id."""
    models = catalog_encoders() if encoders else catalog_models()
    return {model.id: _catalog()[model.id.lower()]["config"] for model in models}


def look_up_model(id_or_folder: str, revision: str = "main") -> ModelFacts:
    """Never raises: what is wrong, or could not be checked, is in `problems`."""
    text = id_or_folder.strip()
    if is_folder(text):
        return _folder_facts(Path(text).expanduser().resolve())
    if address := HUB_ADDRESS.fullmatch(text):
        text = address[1]
        if (section := text.partition("/")[0]) in ("datasets", "spaces", "collections", "models"):
            message = f"{quote(id_or_folder)} is a page under /{section}. Paste the address of one model."
            return _unread(text, error("not_a_model_page", KEY, message))
    if text.lower() in _catalog():
        return _catalog_facts(text.lower())
    if not is_hub_id(text) or text.endswith((".gguf", ".safetensors")):
        message = (
            f"{quote(text)} is neither a folder on this machine nor a Hub id. Give the folder that holds "
            "config.json, or an id such as Qwen/Qwen3-8B."
        )
        return _unread(text, error("not_a_hub_id", KEY, message, *models_meant(text)))
    return _ask_hub(text, revision)


def _folder_facts(folder: Path) -> ModelFacts:
    try:
        files = [(path.name, path.stat()) for path in folder.iterdir() if path.is_file()]
    except OSError as failure:
        return replace(_unread(str(folder), unreadable_folder(folder, failure)), is_folder=True)
    return _read_folder(folder, tuple((name, stat.st_size, stat.st_mtime_ns) for name, stat in files))


@lru_cache(maxsize=16)
def _read_folder(folder: Path, listing: tuple[tuple[str, int, int], ...]) -> ModelFacts:
    repository = Repository(sizes={name: size for name, size, _ in listing})
    facts = _read(
        str(folder), repository, lambda name: folder / name if name in repository.sizes else "no file"
    )
    return replace(facts, is_folder=True, download_gib=0.0)


@cached(answer_cache(lambda facts: facts.known), hub_key, Lock())
def _ask_hub(model_id: str, revision: str) -> ModelFacts:
    answer = fetch_repository(model_id, revision)
    # Some mirrors serve files and no API, so it is the answer about config.json that counts.
    repository = answer if isinstance(answer, Repository) else Repository()
    facts = _read(model_id, repository, lambda name: fetch_file(model_id, revision, name))
    return replace(facts, licence=repository.licence, gated=facts.gated or repository.gated)


def _read(model_id: str, repository: Repository, find: Callable[[str], Path | Failure]) -> ModelFacts:
    shown, base = quote(model_id), _base_model(model_id, repository.base_model)
    if is_gguf(repository):
        return _unread(model_id, other_format(model_id, "GGUF", base))
    path = find("config.json")
    weights = loaded_weight_files(
        repository.sizes, lambda name: file if isinstance(file := find(name), Path) else None
    )
    if not weights and (path == "no file" or "adapter_config.json" in repository.sizes):
        adapter = find("adapter_config.json")
        if isinstance(adapter, Path) or "adapter_config.json" in repository.sizes:
            named = (read_json(adapter) or {}).get("base_model_name_or_path")
            return _unread(model_id, adapter_only(model_id, _base_model(model_id, named) or base))
    if isinstance(path, str) and path != "too large":
        return _without_config(model_id, repository, path)
    if (config := read_json(path)) is None:
        message = f"The config.json of {shown} is not a JSON config, so it cannot load."
        return _unread(model_id, error("bad_config", KEY, message))
    base = base or _base_model(model_id, config.get("_name_or_path"))
    if problem := config_refusal(model_id, config, base):
        return _unread(model_id, problem)
    try:
        stored_bytes = sum(repository.sizes[name] for name in weights)
        facts = facts_from_config(model_id, config, repository.stored_parameters, stored_bytes)
    except ValueError:
        known = replace(repository, model_type=str(config["model_type"]))
        message = f"The config.json of {shown} does not give its dimensions."
        return _guess(model_id, known, warning("no_dimensions", KEY, message))
    if repository.sizes and not any(name.endswith((".safetensors", ".bin")) for name in repository.sizes):
        message = f"{shown} has a config but no weights (model.safetensors), so the notebook cannot load it."
        facts = replace(facts, problems=(warning("no_weights", KEY, message, *use_model(base)),))
    return replace(facts, base_model=base if facts.prequantized else None)


def _without_config(model_id: str, repository: Repository, failure: Failure) -> ModelFacts:
    shown, base = quote(model_id), _base_model(model_id, repository.base_model)
    if failure == "no revision":
        message = f"{shown} has no such branch, tag or commit."
        fix = Fix("Use main", {KEY: model_id, "model.revision": "main"})  # An address may name the branch.
        return _unread(model_id, error("no_such_revision", "model.revision", message, fix))
    if marked := re.search(r"[-_.](gguf|gptq|awq)\b", model_id, re.I):
        return _unread(model_id, other_format(model_id, marked[1].upper(), base))
    if failure == "no file":
        message = f"{shown} has no config.json, so it is not a model that transformers can load."
        return _unread(model_id, error("no_config", KEY, message, *use_model(base)))
    if failure == "gated":
        message = f"{shown} is gated, so its config cannot be read here."
        return replace(_guess(model_id, repository, notice("gated_config", KEY, message)), gated=True)
    nearest = _nearest_in_catalog(model_id)
    if failure == "unreachable":
        message = f"The Hub could not be asked about {shown}."
        fixes = use_model(None if "/" in model_id else nearest)
        return _guess(model_id, repository, warning("hub_unreachable", KEY, message, *fixes))
    if "/" not in model_id:
        message = f"There is no folder or model {shown}. A Hub id names its owner too, as in Qwen/Qwen3-8B."
        return _unread(model_id, error("no_owner_in_id", KEY, message, *models_meant(model_id)))
    # The Hub answers alike for a private model and for none, and a private one must stay usable.
    cause = (
        f"There is no public model or folder {shown}: check the spelling. If the model is private, "
        "the notebook reads it with your token."
    )
    return _guess(model_id, repository, warning("not_on_hub", KEY, cause, *use_model(nearest)))


def _guess(model_id: str, repository: Repository, cause: Problem) -> ModelFacts:
    facts = guess_facts(model_id, repository.model_type, repository.stored_parameters)
    sized = repository.stored_parameters or size_from_name(Path(model_id).name)
    size = f"{facts.total_parameters / 1e9:.3g}B parameters" + ("" if sized else ", for want of a size")
    message = f"Memory is a cautious guess for {size}; the notebook checks the fit when it runs."
    return replace(
        facts,
        base_model=_base_model(model_id, repository.base_model) if facts.prequantized else None,
        problems=(replace(cause, message=f"{cause.message} {message}"),),
    )


def _unread(model_id: str, problem: Problem) -> ModelFacts:
    return replace(guess_facts(model_id), problems=(problem,))


def _base_model(model_id: str, named: object) -> str | None:
    """The model that its card or config names, else the catalog model that its name is made from."""
    if isinstance(named, str) and "/" in named and HUB_ID.fullmatch(named) and named != model_id:
        if not _FORMAT_SUFFIX.search(named):
            return named
        model_id = named
    name = Path(model_id).name
    stem = _FORMAT_SUFFIX.sub("", name).lower().removeprefix("meta-")
    matches = (
        row["id"] for key, row in _catalog().items() if stem in (key.partition("/")[2], key.replace("/", "_"))
    )
    return next(matches, None) if _FORMAT_SUFFIX.search(name) else None


def models_meant(text: str) -> tuple[Fix, ...]:
    """The catalog's models whose names hold every word typed, as in `llama 3.2`, or else the nearest."""
    words = re.findall(r"[a-z]+|\d[\d.]*b?", text.lower()[:100])
    named = [row["id"] for key, row in _catalog().items() if words and all(word in key for word in words)]
    return tuple(fix for name in named[:4] or [_nearest_in_catalog(text)] for fix in use_model(name))


def _nearest_in_catalog(text: str) -> str | None:
    by_name = {key.partition("/")[2]: row["id"] for key, row in _catalog().items()}
    close = difflib.get_close_matches(text.rpartition("/")[2].lower()[:100], by_name, n=1, cutoff=0.8)
    return by_name[close[0]] if close else None
