"""Which Hub repository is a project's own, so that no other model is replaced."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

import huggingface_hub

from ..io.fingerprints import fingerprint_rows
from ..io.types import Row
from ..runtime.access import HUB_OUTAGES, check_write_access, describe_hub_outage

PROJECT_FILE = ".project"  # In a repository: the fingerprint of the project that last uploaded to it.


def identify_project(model_id: str, task: str, rows: Iterable[Row]) -> str:
    """A fingerprint of the model, the task and the rows, whatever the training settings."""
    return hashlib.sha256(json.dumps([model_id, task, fingerprint_rows(rows)]).encode()).hexdigest()[:12]


def project_in(repo_id: str) -> str | None:
    """The fingerprint that a repository holds. It is "" where there are only other files, and None if it is empty."""
    files = set(huggingface_hub.list_repo_files(repo_id)) - {".gitattributes"}
    if PROJECT_FILE in files:
        return Path(huggingface_hub.hf_hub_download(repo_id, PROJECT_FILE)).read_text(encoding="utf-8")
    return "" if files else None


def first_free_repository(name: str, project: str, private: bool) -> str:
    """The first of name, name-2, name-3 and so on that is empty or this project's own."""
    candidate, number = name, 1
    while True:
        repo_id = check_write_access(candidate, private, named=False)
        if project_in(repo_id) not in (project, None):
            print(f"{repo_id} holds another project, and is left as it is.")
        elif private and not huggingface_hub.model_info(repo_id).private:
            print(f"{repo_id} is public, and this upload is meant to be private.")
        else:
            return repo_id
        number += 1
        candidate = f"{name}-{number}"


def claim_repository(name: str, project: str, private: bool, named: bool = False) -> str:
    """Create or choose the Hub repository to upload to, and return its full id.

    One that the user has `named` is taken whatever it holds.
    """
    try:
        repo_id = (
            check_write_access(name, private) if named else first_free_repository(name, project, private)
        )
        if project_in(repo_id) != project:
            marker = huggingface_hub.CommitOperationAdd(PROJECT_FILE, project.encode())
            huggingface_hub.create_commit(repo_id, [marker], commit_message="Name the project")
    except HUB_OUTAGES as error:
        raise RuntimeError(describe_hub_outage(name, error)) from None
    print(f"This project uploads to {repo_id}.")
    return repo_id
