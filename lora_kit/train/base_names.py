"""Telling by name whether an adapter was trained on a model. PEFT loads it onto any whose layers have its sizes."""

import json
import re
from pathlib import Path, PurePath


def is_same_model(trained_on: str, model_id: str) -> bool:
    """A folder that has moved, or holds a download, is known by its name."""
    if Path(trained_on).is_dir():
        return Path(trained_on).resolve() == Path(model_id).resolve()
    if Path(model_id).is_dir():
        return Path(trained_on).name == Path(model_id).resolve().name
    return trained_on.lower() == model_id.lower()


def may_be_copy(trained_on: str, model_id: str) -> bool:
    """A repository may have been copied or quantized, and a folder's name says little."""
    shorter, longer = sorted((PurePath(place).name.lower() for place in (trained_on, model_id)), key=len)
    is_quantized = longer.startswith(f"{shorter}-") and "bnb" in longer
    on_hub = all(re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", place) for place in (trained_on, model_id))
    return shorter == longer or is_quantized or not on_hub


def require_same_base(adapter: Path, model_id: str, copies: bool = False) -> None:
    """Stop unless the adapter was trained on this base model.

    With `copies`, it stops only where the names show that the weights are others.
    """
    trained_on = json.loads((adapter / "adapter_config.json").read_bytes()).get("base_model_name_or_path")
    if not trained_on or is_same_model(trained_on, model_id):
        return
    if copies and (may_be_copy(trained_on, model_id) or Path(model_id).is_dir()):
        return
    raise RuntimeError(
        f"The adapter in {adapter} was trained on {trained_on}, not on {model_id}. "
        "Set MODEL to that one, or train a new adapter."
    )
