"""Finds the files of an adapter or a reward model: in a folder, in a zip file or on the Hub."""

import re
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from lora_kit.train.adapter_zip import names_a_zip, unzip_adapter

from ..problems import error, notice, warning
from ..recipe import Problem
from ..recipe.problems import quote
from .hub_models import fetch_file, hub_file, is_folder, is_hub_id

HUB_ADDRESS = re.compile(
    r"(?:https?://)?(?:www\.)?(?:huggingface\.co|hf\.co)/"
    r"([^/?#]+(?:/(?!(?:tree|blob|resolve|commit)/)[^/?#]+)?).*",  # Old models, such as gpt2, have no owner.
    re.I,
)


class Place(NamedTuple):
    id: str  # As the notebook should load it; a folder or a zip file as an absolute path.
    is_folder: bool = False  # A zip file too.
    folder: Path | None = None  # Where its files are on this machine.
    problem: Problem | None = None  # Why they cannot be read here.

    def problem_for(self, key: str, consequence: str) -> Problem:
        """`consequence` ends the message where the notebook may still find the files."""
        assert self.problem
        ending = "" if self.problem.level == "error" else f" {consequence}"
        return replace(self.problem, key=key, message=self.problem.message + ending)


def locate(named: str, *configs: str, needs_owner: bool) -> Place:
    """On the Hub it has one of `configs`. With `needs_owner`, a name without a slash is no Hub id."""
    text = named.strip()
    if is_folder(text):
        return _in_folder(Path(text).expanduser().resolve())
    if names_a_zip(text) and "://" not in text:
        return _in_zip(text)
    if address := HUB_ADDRESS.fullmatch(text):
        text = address[1]
    if is_hub_id(text) and ("/" in text or not needs_owner):
        return Place(text, problem=_hub_problem(text, *configs))
    if not text or "://" in text:
        message = f"{quote(text)} will not do. Give a Hub id such as owner/name, or a folder."
        return Place(text, problem=error("not_a_hub_id", "", message))
    message = f"There is no folder {quote(text)} here, so it must be there where the notebook runs."
    return Place(text, is_folder=True, problem=notice("folder_not_here", "", message))


def _in_folder(folder: Path) -> Place:
    try:
        list(folder.iterdir())
    except OSError as failure:
        return Place(str(folder), problem=unreadable_folder(folder, failure))
    return Place(str(folder), is_folder=True, folder=folder)


def unreadable_folder(folder: Path, failure: OSError) -> Problem:
    message = f"The folder {quote(str(folder))} cannot be read: {failure.strerror}."
    return error("unreadable_folder", "model.id", message)


def _in_zip(text: str) -> Place:
    try:
        folder = unzipped_folder(text)
    except RuntimeError as failure:
        return Place(text, problem=error("bad_adapter_zip", "", str(failure)))
    if folder:
        return Place(str(Path(text).expanduser().resolve()), is_folder=True, folder=folder)
    message = f"There is no file {quote(text)} here. Upload it to where the notebook runs, before Run all."
    return Place(text, is_folder=True, problem=notice("zip_not_here", "", message))


def _hub_problem(repo_id: str, config: str, *other_configs: str) -> Problem | None:
    found, shown = fetch_file(repo_id, "main", config), quote(repo_id)
    if found == "gated":
        return notice("gated", "", f"{shown} is gated, so the notebook reads it with your token.")
    if found == "unreachable" and not any(hub_file(repo_id, "main", name) for name in other_configs):
        return warning("hub_unreachable", "", f"The Hub could not be asked about {shown}.")
    # The Hub answers alike for a private repository and for none, and adapters are pushed as private.
    if found in ("no repository", "no revision"):
        message = (
            f"There is no public model, adapter or folder {shown}: check the spelling. If it is private, "
            "the notebook reads it with your token."
        )
        return warning("not_on_hub", "", message)
    return None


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
    except OSError as failure:
        raise RuntimeError(f"{quote(place)} cannot be unpacked: {failure.strerror}.") from None


@lru_cache(maxsize=8)
def _unzip_once(file: Path, _size: int, _modified: int) -> Path:
    return Path(unzip_adapter(file))
