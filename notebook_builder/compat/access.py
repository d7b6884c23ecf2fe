"""The released `helpers.access`, whose names are now in several modules of `helpers.platform`."""

from pathlib import Path

from ..helpers.platform.access import (
    HUB_OUTAGES,
    cached_model_file,
    check_dataset_access,
    check_file_access,
    check_model_access,
    check_write_access,
    dataset_is_cached,
    describe_hub_outage,
    gain_hub_access,
    how_to_add_hub_token,
    hub_refusal,
    hub_tokens_to_try,
    model_is_cached,
    open_hub_repo,
    saved_hub_token,
    use_hub_token,
)
from ..helpers.platform.disk import check_disk_space
from ..helpers.platform.hosts import (
    find_secret,
    hosted_platform,
    how_to_add_secret,
    mount_drive,
    read_notebook_secret,
)
from ..helpers.platform.hub import count_bytes_to_download
from ..helpers.platform.trackers import log_online_or_offline, prepare_trackers

__all__ = [
    "HUB_OUTAGES",
    "cached_model_file",
    "check_dataset_access",
    "check_disk_space",
    "check_file_access",
    "check_model_access",
    "check_write_access",
    "count_bytes_to_download",
    "dataset_is_cached",
    "describe_hub_outage",
    "find_secret",
    "gain_hub_access",
    "hosted_platform",
    "how_to_add_hub_token",
    "how_to_add_secret",
    "hub_refusal",
    "hub_tokens_to_try",
    "log_online_or_offline",
    "model_is_cached",
    "mount_drive",
    "nearest_existing",
    "open_hub_repo",
    "prepare_trackers",
    "read_notebook_secret",
    "saved_hub_token",
    "use_hub_token",
]


def nearest_existing(folder: str | Path) -> Path:
    path = Path(folder).expanduser().resolve()
    return next(filter(Path.exists, [path, *path.parents]))
