"""Whether a disk has room for what a run will write."""

import shutil
from pathlib import Path

import huggingface_hub


def nearest_existing(folder: str | Path) -> Path:
    path = Path(folder).expanduser().resolve()
    return next(place for place in (path, *path.parents) if place.exists())


def check_disk_space(folder: str | Path, needed_bytes: float, download: float = 0) -> None:
    """The download counts only where it goes to the same disk. On Kaggle it does not."""
    place, cache = nearest_existing(folder), nearest_existing(huggingface_hub.constants.HF_HUB_CACHE)
    if place.stat().st_dev == cache.stat().st_dev:
        needed_bytes += download
    if (free := shutil.disk_usage(place).free) < needed_bytes:
        raise RuntimeError(
            f"{folder} needs {needed_bytes / 1e9:.2f} GB, but its disk has {free / 1e9:.2f} GB free. "
            "Delete files there (on Google Drive, empty the trash too) or choose a smaller model."
        )
