"""An output folder on Google Drive, or on the runtime's disk where Drive cannot take it."""

import shutil
from pathlib import Path

from ..runtime.hosts import flush_drive, mount_drive
from .files import atomic_write
from .lease import Lease
from .output_folder import claim_folder


def folder_on_drive_if_possible(my_drive: Path | None, name: str, needed_bytes: float) -> Path:
    """A run that is on Drive stays there, and one that began without Drive is taken along."""
    local = Path(name).expanduser()
    if not my_drive or local.is_absolute() or ".." in local.parts:
        return local
    folder, free = mount_drive() / name, shutil.disk_usage(my_drive).free
    if free < needed_bytes and not (folder / "run.json").exists():
        print(
            f"⚠️ Drive has {free / 1e9:.1f} GB free and this run needs {needed_bytes / 1e9:.1f}, so it is kept "
            "on the runtime's disk, which Colab wipes. To use Drive, make room there and Run all."
        )
        return local
    if (local / "run.json").exists() and not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(folder) as copy:
            shutil.copytree(local, copy)
    return folder


def folder_for_exports(folder: Path, name: str, needed_bytes: float) -> Path:
    """The run's own folder, or the runtime's disk where Drive has no room for the exports."""
    local = Path(name).expanduser()
    if local == folder or shutil.disk_usage(folder).free >= needed_bytes:
        return folder
    print(f"Drive has no room for the exported model, so that is written to {local}, on the runtime's disk.")
    local.mkdir(parents=True, exist_ok=True)
    (local / "run.json").touch()  # It marks the folder's files as this notebook's.
    return local


class DriveClaim:
    """Keeps other notebooks out of the folder: by a lease if it is on Drive, and else by a lock."""

    def __init__(self, folder: Path, my_drive: Path | None) -> None:
        self.folder, self.on_drive = folder, bool(my_drive and folder.is_relative_to(my_drive))
        self.lease = Lease(folder) if self.on_drive else None
        if not self.on_drive:
            claim_folder(folder)

    def check(self) -> None:
        """Stop if another notebook has the folder. After `close`, mount Drive and claim the folder again."""
        if self.lease:
            self.lease.check()
        elif self.on_drive:
            mount_drive()
            self.lease = Lease(self.folder)

    def close(self) -> None:
        """Drive is left unmounted, since mounting it may ask for consent again."""
        if self.lease:
            self.lease.release()
            self.lease = None
            flush_drive()
            print(f"Everything is on Drive, in {self.folder}.")
