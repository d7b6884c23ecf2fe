"""Keeping what was measured, so that a run that goes on need not measure it again."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path

from transformers import PreTrainedModel

from ..runtime.library import library_checksum, read_library
from ..runtime.process import is_main
from ..train.files import atomic_write
from ..train.identity import plain_value
from ..train.models import is_sharded
from .metric import Answer, Outcome

FILE, FOLDS_FILE = ".measured-before.json", ".measured-folds.json"
SAMPLED_VALUES = 1024  # Of each tensor.


def remembered(
    folder: Path, model: PreTrainedModel, basis: object, measure: Callable[[], Outcome], file_name: str = FILE
) -> Outcome:
    """What `measure` gave for this model and `basis`, which holds all else that decides the outcome."""
    if is_sharded(model):  # Each process has only a part of the weights.
        return measure()
    path, key = folder / file_name, fingerprint(model, basis)
    try:
        outcome = read_outcome(json.loads(path.read_bytes())[key])
    except (OSError, ValueError, KeyError, TypeError):
        outcome = measure()
        if is_main():
            folder.mkdir(parents=True, exist_ok=True)
            with atomic_write(path) as file:
                file.write_text(json.dumps({key: outcome}, default=float), encoding="ascii")
    else:
        print("The model and the rows are as they were, so their scores are kept.")
    return outcome


def fingerprint(model: PreTrainedModel, basis: object) -> str:
    settings: list[object] = [
        model.config.to_dict(),
        model.generation_config.to_dict() if model.can_generate() else {},
    ]
    lora = [each.to_dict() for each in getattr(model, "peft_config", {}).values()]
    parts = [basis, settings, lora, model.device.type, library_checksum(read_library())]
    digest = hashlib.sha256(json.dumps(parts, skipkeys=True, default=plain_value).encode())
    for weight in model.parameters():
        if not weight.is_meta:  # It is offloaded.
            values = weight.detach().flatten()[:: weight.numel() // SAMPLED_VALUES + 1]
            digest.update(values.float().cpu().numpy().tobytes())
    return digest.hexdigest()


def read_outcome(stored: list[object]) -> Outcome:
    outcome = Outcome._make(stored)
    return outcome._replace(
        samples=[(prompt, expected, answer) for prompt, expected, answer in outcome.samples],
        answers=[Answer(*each) for each in outcome.answers],
        baselines={name: read_outcome(list(each)) for name, each in outcome.baselines.items()},
    )
