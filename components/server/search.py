"""Suggestions for the model and data set boxes: the catalog's, and the Hub's."""

from threading import Lock

from cachetools import TLRUCache, cached

from notebook_builder.catalog.model_facts import ModelFacts
from notebook_builder.catalog.models import catalog_encoders, catalog_media_models, catalog_models
from notebook_builder.data.records import Shape
from notebook_builder.data.selection import Selection
from notebook_builder.recipe import OPTIONS, Recipe
from notebook_builder.recipe.state import State
from notebook_builder.suggest.models import shape_wanted, suits_goal
from notebook_builder.tasks import datasets_for

TIMEOUT_SECONDS = 3
Suggestions = list[tuple[str, str]]  # A value, and a remark on it.


def model_suggestions(state: State, recipe: Recipe, found: Shape | None) -> Suggestions:
    """The catalog's models that suit the goal, those made for it first. `found` is the shape of the rows."""
    shape = shape_wanted(state, recipe, found)
    models = (*catalog_encoders(), *catalog_media_models(), *catalog_models())
    return [(model.id, _remark(model)) for model in models if suits_goal(model, state, recipe, shape)]


def _remark(model: ModelFacts) -> str:
    size = model.total_parameters
    remark = f"{size / 1e9:.1f}B" if size >= 5e8 else f"{size / 1e6:.0f}M"
    return remark + ", for labels" * model.image_encoder + ", gated" * model.gated


def source_suggestions(selection: Selection) -> dict[str, Suggestions]:
    train, evaluation = selection.train, selection.evaluation
    offered = {
        **dict.fromkeys(("data.prompt_column", "data.response_column"), train.columns),
        **dict.fromkeys(
            ("data.eval_prompt_column", "data.eval_response_column"), evaluation.columns if evaluation else ()
        ),
        "data.config": train.configs,
        "data.split": train.splits,
    }
    return {key: [(name, "") for name in names[:200]] for key, names in offered.items()}


def datasets_by_method() -> dict[str, Suggestions]:
    return {
        method: [(entry.id, entry.licence or "") for entry in datasets_for(method)]
        for method in OPTIONS["method"].words
    }


@cached(TLRUCache(512, lambda _, found, now: now + (600 if found else 30)), lock=Lock())
def search_hub(models: bool, text: str) -> Suggestions:
    """The most downloaded that match. Empty when the Hub does not answer."""
    # The client's own listing has no time limit, and waits out a 429.
    from huggingface_hub import constants, get_session

    query: dict[str, str | int] = {"search": text, "sort": "downloads", "limit": 8}
    if models:
        query["pipeline_tag"] = "text-generation"
    address = f"{constants.ENDPOINT}/api/{'models' if models else 'datasets'}"
    try:
        listed = get_session().get(address, params=query, timeout=TIMEOUT_SECONDS).raise_for_status().json()
        return [(str(entry["id"]), f"{int(entry.get('downloads', 0)):,} downloads") for entry in listed]
    except Exception:  # Offline, refused, slow or garbled: the box works without suggestions.
        return []
