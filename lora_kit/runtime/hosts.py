"""Colab and Kaggle: which of them this is, their secrets, and Google Drive."""

import os
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path


def hosted_platform() -> str | None:
    """Returns "colab", "kaggle", or None for any other machine."""
    if "KAGGLE_KERNEL_RUN_TYPE" in os.environ:  # First, since Kaggle's image is built on Colab's.
        return "kaggle"
    return "colab" if "COLAB_RELEASE_TAG" in os.environ or "google.colab" in sys.modules else None


def read_notebook_secret(name: str) -> str | None:
    with suppress(Exception):  # Missing, withheld, or Colab's dialog went unanswered and timed out.
        if hosted_platform() == "kaggle":
            return import_module("kaggle_secrets").UserSecretsClient().get_secret(name).strip() or None
        if hosted_platform() == "colab":
            return import_module("google.colab.userdata").get(name).strip() or None
    return None


def find_secret(name: str) -> str | None:
    return os.environ.get(name, "").strip() or read_notebook_secret(name)


def how_to_add_secret(name: str) -> str:
    if hosted_platform() == "kaggle":
        return f"add it as {name} under Add-ons > Secrets and tick it for this notebook"
    if hosted_platform() == "colab":
        return f"add it as {name} under Secrets (the key icon on the left) and turn on Notebook access"
    return f"set it as the environment variable {name}"


def mount_drive() -> Path:
    """Ask for Google Drive, and return its My Drive folder."""
    if hosted_platform() != "colab":
        raise RuntimeError("Only Colab can mount Google Drive. Keep checkpoints on the Hub or on this disk.")
    from google.colab import drive

    mount_point = (Path("/content") if Path("/content").is_dir() else Path.cwd()) / "drive"
    try:
        drive.mount(str(mount_point))
    except Exception as error:  # a refused consent arrives as one of several errors
        raise RuntimeError(
            f"Google Drive was not mounted ({error}). Run again and allow everything that its window asks."
        ) from None
    return mount_point / "MyDrive"


def mount_drive_if_allowed() -> Path | None:
    """The folder My Drive, or None if the user declines or this is not Colab."""
    if hosted_platform() != "colab":
        return None
    try:
        return mount_drive()
    except RuntimeError:
        print("Carrying on without Drive. What is not downloaded is lost when this runtime ends.")
        return None


def flush_drive() -> None:
    """Wait until Drive has uploaded everything. Colab can do so only by unmounting it."""
    from google.colab import drive

    drive.flush_and_unmount()
