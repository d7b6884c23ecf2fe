"""Finds out about the model that judges answers, from its folder or from the Hub."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from threading import Lock

from cachetools import cached

from ..problems import error
from ..recipe import Problem
from ..recipe.problems import quote
from .hub_models import Failure, Repository, answer_cache, fetch_repository, hub_file, hub_key, read_json
from .model_facts import facts_from_config, size_from_name
from .models import look_up_model
from .places import Place, locate

KEY = "rewards.model_id"
UNKNOWN_SIZE = 1_500_000_000


@dataclass(frozen=True)
class RewardModelFacts:
    id: str  # as the notebook should load it; a folder as an absolute path
    parameters: int = UNKNOWN_SIZE
    labels: tuple[str, ...] = ()  # One for a model that gives a score; none when its config was not seen.
    is_folder: bool = False
    problems: tuple[Problem, ...] = ()


def look_up_reward_model(named: str) -> RewardModelFacts:
    """Never raises: what is wrong, or could not be checked, is in `problems`."""
    place = locate(named, "config.json", "adapter_config.json", needs_owner=False)
    if not place.problem:
        return replace(_read(place), is_folder=place.is_folder)
    size = _size_by_name(place)
    guess = f"Its labels were not checked, and memory is a guess for {size / 1e9:.3g}B parameters."
    return RewardModelFacts(place.id, size, (), place.is_folder, (place.problem_for(KEY, guess),))


def _read(place: Place) -> RewardModelFacts:
    files = str(place.folder or place.id)
    if adapter := hub_file(files, "main", "adapter_config.json"):
        return _from_adapter(place, read_json(adapter) or {})
    if not (config := read_json(hub_file(files, "main", "config.json"))):
        inner = hub_file(files, "main", "adapter/adapter_config.json")
        advice = " Name the folder adapter inside it." if inner else ""
        return _refused("no_config", place, f"has no readable config.json or adapter_config.json.{advice}")
    classes = config.get("architectures")
    named = str(classes[0]) if isinstance(classes, list) and classes else ""
    if config.get("auto_map") and not named.endswith("ForSequenceClassification"):
        return _refused("remote_code", place, "needs code of its own, which the notebook does not run.")
    if named and not named.endswith("ForSequenceClassification"):
        cause = f"is a {named:.60}, not a reward model or a text classifier, so it gives no score."
        return _refused("not_a_reward_model", place, cause)
    names = config.get("id2label")
    unnamed = ("LABEL_0",) if config.get("num_labels") == 1 else ("LABEL_0", "LABEL_1")
    labels = tuple(map(str, names.values())) if isinstance(names, dict) and names else unnamed
    return RewardModelFacts(place.id, _parameters(place, config), labels)


def _from_adapter(place: Place, adapter: Mapping[str, object]) -> RewardModelFacts:
    base = adapter.get("base_model_name_or_path")
    if adapter.get("task_type") != "SEQ_CLS":
        cause = "is not an adapter that scores answers. Train one with the method reward."
        return _refused("not_a_reward_model", place, cause)
    if not isinstance(base, str) or not base:
        return _refused("bad_adapter_config", place, "is an adapter that does not name its model.")
    return RewardModelFacts(place.id, look_up_model(base).total_parameters, ("LABEL_0",))


@cached(answer_cache(lambda answer: isinstance(answer, Repository)), hub_key, Lock())
def _listing(model_id: str) -> Repository | Failure:
    return fetch_repository(model_id, "main")


def _parameters(place: Place, config: Mapping[str, object]) -> int:
    listing = None if place.is_folder else _listing(place.id)
    if isinstance(listing, Repository) and listing.stored_parameters:
        return listing.stored_parameters
    try:
        return facts_from_config(place.id, config).total_parameters
    except (ArithmeticError, AttributeError, KeyError, TypeError, ValueError):
        return _size_by_name(place)


def _size_by_name(place: Place) -> int:
    return size_from_name(place.id.rpartition("/")[2]) or UNKNOWN_SIZE


def _refused(code: str, place: Place, cause: str) -> RewardModelFacts:
    problem = error(code, KEY, f"{quote(place.id)} {cause}")
    return RewardModelFacts(place.id, _size_by_name(place), problems=(problem,))
