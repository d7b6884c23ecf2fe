"""Choosing the length and the batch again, once MODEL is not the model that they were chosen for."""

from collections.abc import Mapping
from functools import cache

from transformers import AutoConfig

MAX_CONTEXT = 32_768  # For a model that states no limit.


@cache
def read_context(model_id: str, revision: str | None) -> int:
    config = AutoConfig.from_pretrained(model_id, revision=revision).get_text_config()
    stated = getattr(config, "max_position_embeddings", None)
    return stated // 16 * 16 if stated else MAX_CONTEXT  # RoBERTa states 514, and reads 512.


def follow_model(
    model_id: str,
    revision: str | None,
    planned: Mapping[str, object],
    settings: Mapping[str, object],
    budget: Mapping[str, int],
) -> tuple[dict[str, object], dict[str, int]]:
    """The trainer's settings and the token budget for this model.

    `planned` names the model that the notebook was built for, and holds the automatic choices made for it.
    For another model, those that were not edited become "auto" again. Its memory has no estimate, so the
    trial batch before training finds what fits.
    """
    if model_id == planned["model"]:
        return dict(settings), dict(budget)
    unedited = [name for name in settings if name in planned and settings[name] == planned[name]]
    settings = {**settings, **dict.fromkeys(unedited, "auto")}
    if settings.get("packing") == "auto":
        settings["packing"] = False  # Not every architecture keeps packed rows apart.
    context = read_context(model_id, revision)
    room = max(context, MAX_CONTEXT)
    return settings, {**budget, "context": context, "plain": room, "checkpointed": room}
