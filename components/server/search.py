"""Suggestions for the model and data set boxes: the catalog's, and the Hub's."""

from threading import Lock

from cachetools import TLRUCache, cached

from notebook_builder.catalog.models import catalog_encoders, catalog_media_models, catalog_models
from notebook_builder.recipe import OPTIONS
from notebook_builder.tasks import datasets_for

TIMEOUT_SECONDS = 3
Suggestions = list[tuple[str, str]]  # A value, and a remark on it.


def model_suggestions() -> Suggestions:
    models = []
    for model in catalog_models():
        size = f"{model.total_parameters / 1e9:.1f}B"
        models.append((model.id, f"{size}, gated" if model.gated else size))
    models += [
        (model.id, f"{model.total_parameters / 1e6:.0f}M, to classify") for model in catalog_encoders()
    ]
    for model in catalog_media_models():
        size = f"{model.download_gib:.1f} GiB"
        use = "to classify images" if model.image_encoder else "for images" if model.vision else "for speech"
        models.append((model.id, f"{size}, {use}"))
    return models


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
