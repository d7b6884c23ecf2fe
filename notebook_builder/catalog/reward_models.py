"""Finds out about the model that judges answers, from its folder or from the Hub."""

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Lock
from typing import Any, Literal

from cachetools import cached

from lora_kit.train.adapter_zip import names_a_zip

from ..recipe import Problem
from ..recipe.problems import quote
from .adapters import unzipped_folder
from .hub_models import (
    Failure,
    Repository,
    answer_cache,
    fetch_file,
    fetch_repository,
    hub_file,
    hub_key,
    is_folder,
)
from .model_facts import facts_from_config, size_from_name
from .model_problems import HUB_ID
from .models import MAX_CONFIG_BYTES, look_up_model

KEY = "rewards.model_id"
UNKNOWN_SIZE = 1_500_000_000
_HUB_ADDRESS = re.compile(r"(?:https?://)?(?:www\.)?(?:huggingface\.co|hf\.co)/([^/?#]+/[^/?#]+).*", re.I)


@dataclass(frozen=True)
class RewardModelFacts:
    id: str  # as the notebook should load it; a folder as an absolute path
    parameters: int = UNKNOWN_SIZE
    labels: tuple[str, ...] = ()  # One for a model that gives a score; none when its config was not seen.
    is_folder: bool = False
    problems: tuple[Problem, ...] = ()


def look_up_reward_model(place: str) -> RewardModelFacts:
    """Never raises: what is wrong, or could not be checked, is in `problems`."""
    text = place.strip()
    if is_folder(text):
        folder = str(Path(text).expanduser().resolve())
        try:
            return replace(_read(folder), is_folder=True)
        except OSError as error:
            return _noting(folder, "error", f"The folder {quote(folder)} cannot be read: {error.strerror}.")
    if names_a_zip(text) and "://" not in text:
        return _from_zip(text)
    if address := _HUB_ADDRESS.fullmatch(text):
        text = address[1]
    if not text or "://" in text:
        return _noting(text, "error", "Give a Hub id such as owner/name, or a folder.")
    if not HUB_ID.fullmatch(text) or "--" in text or ".." in text:
        cause = f"There is no folder {quote(text)} here, so it must be there where the notebook runs."
        return replace(_unseen(text, "notice", cause), is_folder=True)
    found = fetch_file(text, "main", "config.json")
    if found == "gated":
        return _unseen(text, "notice", f"{quote(text)} is gated, so the notebook reads it with your token.")
    if found in ("no repository", "no revision"):
        cause = (
            f"There is no public model or folder {quote(text)}: check the spelling. If it is private, "
            "the notebook reads it with your token."
        )
        return _unseen(text, "warning", cause)
    if found == "unreachable" and not hub_file(text, "main", "adapter_config.json"):
        return _unseen(text, "warning", f"The Hub could not be asked about {quote(text)}.")
    return _read(text)


def _from_zip(text: str) -> RewardModelFacts:
    try:
        folder = unzipped_folder(text)
    except RuntimeError as error:
        return _noting(text, "error", str(error))
    if folder is None:
        cause = f"There is no file {quote(text)} here. Upload it to where the notebook runs, before Run all."
        return replace(_unseen(text, "notice", cause), is_folder=True)
    file = str(Path(text).expanduser().resolve())
    return replace(_from_adapter(file, _json(str(folder), "adapter_config.json") or {}), is_folder=True)


def _read(place: str) -> RewardModelFacts:
    if (adapter := _json(place, "adapter_config.json")) is not None:
        return _from_adapter(place, adapter)
    shown, config = quote(place), _json(place, "config.json")
    if not config:
        inner = hub_file(place, "main", "adapter/adapter_config.json")
        advice = " Name the folder adapter inside it." if inner else ""
        return _noting(place, "error", f"{shown} has no readable config.json or adapter_config.json.{advice}")
    classes = config.get("architectures")
    named = str(classes[0]) if isinstance(classes, list) and classes else ""
    if config.get("auto_map") and not named.endswith("ForSequenceClassification"):
        return _noting(place, "error", f"{shown} needs code of its own, which the notebook does not run.")
    if named and not named.endswith("ForSequenceClassification"):
        message = f"{shown} is a {named:.60}, not a reward model or a text classifier, so it gives no score."
        return _noting(place, "error", message)
    names = config.get("id2label")
    unnamed = ("LABEL_0",) if config.get("num_labels") == 1 else ("LABEL_0", "LABEL_1")
    labels = tuple(map(str, names.values())) if isinstance(names, dict) and names else unnamed
    return RewardModelFacts(place, _parameters(place, config), labels)


def _from_adapter(place: str, adapter: dict[str, Any]) -> RewardModelFacts:
    base = adapter.get("base_model_name_or_path")
    if adapter.get("task_type") != "SEQ_CLS":
        message = f"{quote(place)} is not an adapter that scores answers. Train one with the method reward."
        return _noting(place, "error", message)
    if not isinstance(base, str) or not base:
        return _noting(place, "error", f"The adapter {quote(place)} does not name its model.")
    return RewardModelFacts(place, look_up_model(base).total_parameters, ("LABEL_0",))


def _json(place: str, filename: str) -> dict[str, Any] | None:
    """None for a file that is missing, and empty for one that is broken."""
    if not (path := hub_file(place, "main", filename)):
        return None
    try:
        return dict(json.loads(path.read_bytes())) if path.stat().st_size <= MAX_CONFIG_BYTES else {}
    except (OSError, RecursionError, TypeError, ValueError):
        return {}


@cached(answer_cache(lambda answer: isinstance(answer, Repository)), hub_key, Lock())
def _listing(model_id: str) -> Repository | Failure:
    return fetch_repository(model_id, "main")


def _parameters(place: str, config: dict[str, Any]) -> int:
    if not is_folder(place):
        listing = _listing(place)
        if isinstance(listing, Repository) and listing.stored_parameters:
            return listing.stored_parameters
    # Read as a decoder, an encoder comes out a little too large, which is the safe side.
    distilbert = {"hidden_size": "dim", "num_hidden_layers": "n_layers", "intermediate_size": "hidden_dim"}
    renamed = {new: config[old] for new, old in distilbert.items() if old in config}
    try:
        return facts_from_config(
            place, {"num_attention_heads": config.get("n_heads")} | renamed | config
        ).total_parameters
    except (ArithmeticError, AttributeError, KeyError, TypeError, ValueError):
        return _size_by_name(place)


def _size_by_name(place: str) -> int:
    return size_from_name(place.rpartition("/")[2]) or UNKNOWN_SIZE


def _noting(place: str, level: Literal["error", "warning", "notice"], message: str) -> RewardModelFacts:
    return RewardModelFacts(place, _size_by_name(place), problems=(Problem(level, KEY, message),))


def _unseen(place: str, level: Literal["warning", "notice"], cause: str) -> RewardModelFacts:
    size = f"{_size_by_name(place) / 1e9:.3g}B parameters"
    return _noting(place, level, f"{cause} Its labels were not checked, and memory is a guess for {size}.")
