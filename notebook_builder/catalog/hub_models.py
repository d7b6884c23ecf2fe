"""Asks the Hub about models: as a stranger would, briefly, and without raising."""

import json
import os
import re
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Literal, TypeVar

from cachetools import TLRUCache, cached

from .patience import Downloads

TIMEOUT_SECONDS = 5
MAX_FILE_BYTES = 64 * 2**20  # about twice Gemma's tokenizer.json, the largest in common use
MAX_CONFIG_BYTES = 4 * 2**20
HUB_ID = re.compile(r"(?:\w[\w.-]{0,95}/)?\w[\w.-]{0,95}", re.ASCII)
RETRY_SECONDS = 30
REFRESH_SECONDS = 3600

Failure = Literal["no file", "no repository", "no revision", "gated", "too large", "unreachable"]
Answer = TypeVar("Answer")
_folders_allowed: ContextVar[bool] = ContextVar("folders_allowed", default=True)


@dataclass(frozen=True)
class Repository:
    """What a listing tells, from the Hub's API or of a folder."""

    sizes: dict[str, int] = field(default_factory=dict)  # of each file, by path
    gated: bool = False
    licence: str | None = None
    base_model: str | None = None
    model_type: str | None = None
    stored_parameters: int | None = None


# When a Hub last timed out, so that the wait is not repeated for every file.
_timed_out_at: dict[str, float] = {}


def answer_cache(is_good: Callable[[Answer], bool], limit: int = 256) -> TLRUCache[Hashable, Answer]:
    """For the latest answers from the Hub. Good ones are kept for an hour, failures for half a minute."""
    return TLRUCache(
        limit, lambda _, answer, now: now + (REFRESH_SECONDS if is_good(answer) else RETRY_SECONDS)
    )


def hub_key(*question: Hashable) -> tuple[Hashable, ...]:
    """An answer holds only for the Hub that gave it."""
    return _endpoint(), _offline(), *question


def hub_file(id_or_folder: str, revision: str, filename: str) -> Path | None:
    """A model's file on this disk, or None when it is missing, refused, too large or out of reach."""
    if is_folder(id_or_folder):
        path = Path(id_or_folder).expanduser() / filename
        return path if os.access(path, os.R_OK) and path.stat().st_size <= MAX_FILE_BYTES else None
    found = fetch_file(id_or_folder, revision, filename)
    return found if isinstance(found, Path) and found.is_file() else None


def read_json(path: Path | Failure | None) -> dict[str, object] | None:
    """None for a file that is missing, too large or no JSON object."""
    try:
        if isinstance(path, Path) and path.stat().st_size <= MAX_CONFIG_BYTES:
            document = json.loads(path.read_bytes())
            return document if isinstance(document, dict) else None
    except (OSError, RecursionError, ValueError):
        pass
    return None


def is_hub_id(text: str) -> bool:
    return bool(HUB_ID.fullmatch(text)) and "--" not in text and ".." not in text


@contextmanager
def reading_folders(allowed: bool) -> Iterator[None]:
    """While not allowed, no text is a folder, and the disk is not asked. For a server that strangers use."""
    token = _folders_allowed.set(allowed)
    try:
        yield
    finally:
        _folders_allowed.reset(token)


def is_folder(text: str) -> bool:
    try:
        return _folders_allowed.get() and bool(text) and Path(text).expanduser().is_dir()
    except (OSError, RuntimeError, ValueError):
        return False


def file_in_the_way(folder: str) -> Path | None:
    """The file that keeps this folder from being made: at its place, or at that of a folder above it."""
    try:
        if _folders_allowed.get():
            path = Path(folder).expanduser()
            for place in (path, *path.parents):
                if os.path.lexists(place):
                    return None if place.is_dir() else place
    except (OSError, RuntimeError, ValueError):
        pass
    return None


def fetch_file(model_id: str, revision: str, filename: str) -> Path | Failure:
    key = hub_key(model_id, revision, filename)
    with _files_lock:
        found = _files.get(key)
        if isinstance(found, Path) and not found.is_file():  # The Hub's cache on disk has been emptied since.
            found = None
            _files.pop(key, None)
    return (
        found or _downloads.wait_for(key, partial(_download, model_id, revision, filename)) or "unreachable"
    )


def fetch_repository(model_id: str, revision: str) -> Repository | Failure:
    if _out_of_reach():
        return "unreachable"
    from huggingface_hub import model_info

    try:
        info = model_info(
            model_id, revision=revision, files_metadata=True, timeout=TIMEOUT_SECONDS, token=False
        )
    except Exception as error:
        return _failure(error)
    card = info.card_data.to_dict() if info.card_data else {}
    return Repository(
        sizes={file.rfilename: file.size or 0 for file in info.siblings or ()},
        gated=bool(info.gated),
        licence=_first_text(card.get("license_name") or card.get("license")),
        base_model=_first_text(card.get("base_model")),
        model_type=_first_text((info.config or {}).get("model_type")),
        stored_parameters=info.safetensors.total if info.safetensors else None,
    )


_files: TLRUCache[Hashable, Path | Failure] = answer_cache(
    lambda found: isinstance(found, Path) or found in ("no file", "too large")
)
_files_lock = Lock()
_downloads = Downloads[Path | Failure]()


@cached(_files, hub_key, _files_lock)
def _download(model_id: str, revision: str, filename: str) -> Path | Failure:
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache

    failure: Failure = "unreachable"
    try:
        if not _out_of_reach():
            address = hf_hub_url(model_id, filename, revision=revision)
            metadata = get_hf_file_metadata(address, token=False, timeout=TIMEOUT_SECONDS)
            if (metadata.size or 0) > MAX_FILE_BYTES:
                return "too large"
            path = try_to_load_from_cache(model_id, filename, revision=metadata.commit_hash or revision)
            if not isinstance(path, str):
                path = hf_hub_download(
                    model_id, filename, revision=revision, token=False, etag_timeout=TIMEOUT_SECONDS
                )
            return Path(path)
    except Exception as error:
        failure = _failure(error)
    if failure != "unreachable":
        return failure
    try:
        path = try_to_load_from_cache(model_id, filename, revision=revision)
    except (OSError, ValueError):
        return failure
    return Path(path) if isinstance(path, str) else failure


def _failure(error: Exception) -> Failure:
    """The client raises many kinds; whatever is not a plain answer counts as no answer."""
    from httpx2 import TimeoutException
    from huggingface_hub import errors

    answers: dict[type[Exception], Failure] = {
        errors.GatedRepoError: "gated",
        errors.RepositoryNotFoundError: "no repository",
        errors.HFValidationError: "no repository",
        errors.RevisionNotFoundError: "no revision",
        errors.RemoteEntryNotFoundError: "no file",
    }
    if isinstance(error, TimeoutException):
        _timed_out_at[_endpoint()] = time.monotonic()
    # The client reads a bare 401 as a missing repository only from an https address.
    unauthorized = isinstance(error, errors.HfHubHTTPError) and error.response.status_code == 401
    otherwise: Failure = "no repository" if unauthorized else "unreachable"
    return next((answer for kind, answer in answers.items() if isinstance(error, kind)), otherwise)


def _endpoint() -> str:
    return os.environ.get("HF_ENDPOINT", "")


def _offline() -> bool:
    return os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE")


def _out_of_reach() -> bool:
    last_time_out = _timed_out_at.get(_endpoint())
    return _offline() or (last_time_out is not None and time.monotonic() - last_time_out < RETRY_SECONDS)


def _first_text(value: object) -> str | None:
    """A card's field may be text, a list of texts, or anything else that its author typed."""
    first = value[0] if isinstance(value, list) and value else value
    return first[:200] if isinstance(first, str) else None
