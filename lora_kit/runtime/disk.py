"""Whether a disk has room for what a run will write."""

import shutil
from pathlib import Path

import huggingface_hub


def check_disk_space(folder: str | Path, needed_bytes: float, download: float = 0) -> None:
    """Stop unless the folder's disk has room.

    The download counts only where it goes to the same disk. On Kaggle it does not.
    """
    paths = [Path(path).expanduser().resolve() for path in (folder, huggingface_hub.constants.HF_HUB_CACHE)]
    place, cache = (next(filter(Path.exists, [path, *path.parents])) for path in paths)
    if place.stat().st_dev == cache.stat().st_dev:
        needed_bytes += download
    if (free := shutil.disk_usage(place).free) < needed_bytes:
        lack = f"{folder} needs {needed_bytes / 1e9:.2f} GB, but its disk has {free / 1e9:.2f} GB free."
        raise RuntimeError(f"{lack} Delete files there, empty the trash, or choose a smaller model.")


def check_room(folder: Path, needed_bytes: float, download: float) -> None:
    """Stop unless the Hub's cache has room for the download, and `folder` for what the run will write."""
    check_disk_space(huggingface_hub.constants.HF_HUB_CACHE, download)
    check_disk_space(folder, needed_bytes, download)
