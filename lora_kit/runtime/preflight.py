"""The checks before the large download, and what they find."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch

from ..io.types import RowMapping
from ..train.drive_folder import DriveClaim, folder_for_exports, folder_on_drive_if_possible
from ..train.output_folder import check_output_folder, claim_folder
from .access import check_model_access
from .disk import check_disk_space, check_room
from .hardware import choose_precision, find_device
from .hosts import hosted_platform, mount_drive
from .hub import (
    DOWNLOAD,
    connect_to_hub,
    count_bytes_to_download,
    pin_revision,
    start_download,
    weights_to_download,
)
from .process import is_main


@dataclass
class Environment:
    """What a run works with. The tokenizer and the weights all come from the commit `revision`."""

    model_id: str
    branch: str  # The revision as it was asked for.
    revision: str | None
    device: str
    dtype: torch.dtype
    overflows_in_float16: bool
    folder: Path
    claim: DriveClaim | None
    checkpoint_bytes: float
    export_bytes: float  # An earlier export stays until the new one is whole.
    export_folder: Path
    columns: RowMapping | None = None  # How the rows were read. The model reads a file to answer alike.

    def start_download(self, room_for: str | None = None) -> None:
        """Check the disks, also with `room_for` a second model. Then download the weights in the background."""
        files = weights_to_download(self.model_id, self.revision)
        download = sum(files.values()) + (count_bytes_to_download(room_for, "main") if room_for else 0)
        together = self.export_folder == self.folder
        check_room(self.folder, self.checkpoint_bytes + together * self.export_bytes, download)
        check_disk_space(self.export_folder, self.export_bytes, download)
        start_download(self.model_id, self.revision, files)

    def wait_for_download(self) -> None:
        for thread in DOWNLOAD:
            thread.join()


def preflight(
    model_id: str,
    revision: str,
    precision: str,
    output_dir: str,
    checkpoint_gb: float,
    export_gb: float = 0,
    drive: Literal["no", "if allowed", "exports apart", "required"] = "no",
    my_drive: Path | None = None,
    gated: bool = False,
    overflows_in_float16: bool = False,
) -> Environment:
    """Find the GPU and the precision, claim the output folder, and check that the model can be had.

    The folder is in `my_drive` if that is allowed and has room. With "exports apart", an export that is too large for
    Drive goes to the runtime's disk, and does not cost the checkpoints their place.
    """
    device, dtype = find_device(hosted_platform()), choose_precision(precision, overflows_in_float16)
    print(f"Computing in {dtype}.")
    checkpoints, export = checkpoint_gb * 1e9, export_gb * 1e9
    if drive == "required":
        folder = mount_drive() / output_dir
    else:
        room = checkpoints if drive == "exports apart" else checkpoints + export
        folder = folder_on_drive_if_possible(my_drive, output_dir, room)
    check_output_folder(folder, model_id)
    claim = None if drive == "no" else DriveClaim(folder, my_drive)
    if not claim and is_main():
        claim_folder(folder)
    connect_to_hub()
    if gated:
        check_model_access(model_id, revision)
    commit = pin_revision(model_id, revision)
    exports = (
        folder_for_exports(folder, output_dir, checkpoints + export) if drive == "exports apart" else folder
    )
    return Environment(
        model_id,
        revision,
        commit,
        device,
        dtype,
        overflows_in_float16,
        folder,
        claim,
        checkpoints,
        export,
        exports,
    )
