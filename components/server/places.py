"""What a recipe from the page may read: the Hub, the samples, and the visitor's own uploads."""

import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from lora_kit.train.adapter_zip import names_a_zip
from notebook_builder.catalog.datasets import find_dataset
from notebook_builder.catalog.models import (
    catalog_encoders,
    catalog_media_models,
    catalog_models,
    models_meant,
)
from notebook_builder.data.hub import parse_hub_address
from notebook_builder.data.source import FILE_ENDING
from notebook_builder.recipe import OPTIONS, Problem, Recipe, RecipeError
from notebook_builder.recipe.file_options import FILE_OPTIONS
from notebook_builder.recipe.media import AUTO_FOR_IMAGES
from notebook_builder.recipe.presets import SAMPLES
from notebook_builder.recipe.problems import quote

from .uploads import KEEP_SECONDS

# Each may be a path that only the notebook opens. `reading_folders` keeps look-ups from the disk.
OTHER_MODEL_KEYS = (
    "model.adapter",
    "model.tokenizer",
    "rewards.model_id",
    "documents.writer",
    "classify.drafter",
)
HUB_MODEL = re.compile(
    r"(?:(?:https?://)?(?:www\.)?(?:huggingface|hf)\.co/\S+|\w[\w.-]*(?:/\w[\w.-]*)?)", re.A
)
MAX_SHARED_CHARACTERS = 2000
MAPPING_KEYS = tuple(key for key, option in OPTIONS.items() if option.kind is dict)
UNTRUSTED_KEYS = frozenset((*OTHER_MODEL_KEYS, *MAPPING_KEYS, "rewards.pattern", "rewards.code"))


def missing_upload(key: str, name: str, second_file: str = "") -> Problem:
    if second_file:
        message = (
            f"The notebook's rows are in its second download. Upload {second_file}, or {quote(name)} itself."
        )
        return Problem("error", key, message, code="missing_second_file")
    message = (
        f"The file {quote(name)} is not here. Upload it again: a link or a recipe holds only its "
        f"name, and an upload is deleted {KEEP_SECONDS // 60} minutes after its last use."
    )
    return Problem("error", key, message, code="missing_upload")


def _is_file_name(place: str) -> bool:
    return bool(FILE_ENDING.search(place)) and not re.search(r"[/\\]", place)


@dataclass(frozen=True)
class Places:
    uploads: Mapping[str, Path] = field(default_factory=dict)  # By the option that names each.
    any_path: bool = False  # For the user of this very machine.

    def locate(self, recipe: Recipe) -> Recipe:
        """The recipe with each file's name turned into its path. Refuses what is off limits."""
        paths, problems = self.folders(recipe), []
        model = recipe.model.id
        if not self.any_path and (not HUB_MODEL.fullmatch(model) or ".." in model):
            message = f"{quote(model)} will not do here: use a Hub id such as Qwen/Qwen3-8B, or its address."
            problems.append(
                Problem("error", "model.id", message, models_meant(model), code="path_not_allowed")
            )
        if ".." in recipe.model.revision:
            message = f"{quote(recipe.model.revision)} will not do: use a branch, tag or commit such as main."
            problems.append(Problem("error", "model.revision", message, code="invalid_value"))
        for key, option in FILE_OPTIONS.items():
            place = recipe.get(key)
            if not place or recipe.data.read_in_notebook:
                continue
            if path := self.uploads.get(key) or SAMPLES.get(place) or self._local(place):
                paths[key] = str(path)
            elif option.never_on_hub and not _is_file_name(place):
                message = f"{quote(place)} will not do here: upload a file."
                problems.append(Problem("error", key, message, code="path_not_allowed"))
            elif not parse_hub_address(place, bare_id=not FILE_ENDING.search(place)):
                problems.append(self._refusal(key, place))
        if problems:
            raise RecipeError(problems)
        return recipe.override(paths) if paths else recipe

    def folders(self, recipe: Recipe) -> dict[str, str]:
        """The models that are folders or zip files of this machine, by key."""
        found = {
            key: self._local(recipe.get(key)) for key in ("model.id", *OTHER_MODEL_KEYS) if recipe.get(key)
        }
        return {
            key: str(path)
            for key, path in found.items()
            if path and (path.is_dir() or names_a_zip(path.name))
        }

    def _local(self, place: str) -> Path | None:
        with contextlib.suppress(OSError, RuntimeError, ValueError):
            if self.any_path and (path := Path(place).expanduser().absolute()).exists():
                return path
        return None

    def _refusal(self, key: str, place: str) -> Problem:
        if _is_file_name(place):
            return missing_upload(key, place)
        fault = "is neither a file nor a Hub id" if self.any_path else "will not do here"
        message = (
            f"{quote(place)} {fault}: use a Hub id of the form owner/name, or upload a file. "
            "For a path that only the notebook opens, set data.read_in_notebook."
        )
        return Problem("error", key, message, code="path_not_allowed")

    def can_share_worker(self, recipe: Recipe) -> bool:
        """Whether it holds no stranger's template, pattern, code, file or long text: each could take long."""
        changes = recipe.changes()
        return (
            not (self.uploads or self.leaves_catalog(recipe))
            and UNTRUSTED_KEYS.isdisjoint(changes)
            and len(str(changes)) < MAX_SHARED_CHARACTERS
        )

    def leaves_catalog(self, recipe: Recipe) -> bool:
        """Whether it names a model or a data set that is neither in the catalog nor uploaded."""
        places = [recipe.get(key) for key in FILE_OPTIONS if recipe.get(key) and key not in self.uploads]
        models = (*catalog_models(), *catalog_encoders(), *catalog_media_models())
        return (
            recipe.model.id not in {"auto", AUTO_FOR_IMAGES, *(model.id for model in models)}
            or recipe.model.revision != "main"
            or not all(place in SAMPLES or find_dataset(place) for place in places)
        )
