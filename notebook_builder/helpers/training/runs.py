"""A run in its folder: whose run the folder holds, and which of its checkpoints are whole."""

import hashlib
import json
import os
import shutil
from pathlib import Path
from typing import TypedDict

from .files import write_json
from .output_folder import files_of_run

SEAL = "progress.json"  # In a checkpoint and the adapter: whose they are, and a checksum of each other file.


class Progress(TypedDict):
    steps: int
    seconds: float
    tokens: int
    finished: bool
    history: list[dict[str, float]]


class Mark(TypedDict, total=False):
    identity: str
    checksums: dict[str, str]
    progress: Progress


def read_mark(path: Path) -> Mark:
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except (FileNotFoundError, NotADirectoryError, ValueError):  # Other errors may pass: keep the checkpoint.
        return {}


def checksums_in(folder: Path) -> dict[str, str]:
    checksums = {}
    for path in folder.iterdir():
        if path.is_file() and path.name not in (SEAL, "README.md"):
            with path.open("rb+") as file:
                checksums[path.name] = hashlib.file_digest(file, "sha1").hexdigest()
                os.fsync(file.fileno())
    return checksums


def move_run(source: Path, target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for path in files_of_run(source):
        path.rename(target / path.name)


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder, self.adapter = folder, folder / "adapter"
        self.progress = Progress(steps=0, seconds=0, tokens=0, finished=False, history=[])
        self.identity, self.resumed_from, self.peak_bytes = "", 0, 0
        self.resume_point: Path | None = None  # The finished adapter, or else the newest whole checkpoint.

    def open(self, identity: str) -> None:
        """Another run in the folder is moved aside, never lost."""
        self.identity, marker = identity, self.folder / "run.json"
        if (found := read_mark(marker).get("identity")) != identity:
            if files_of_run(self.folder):
                move_run(self.folder, kept := self.place_aside(found or "unknown"))
                print(
                    f"The settings, the data or the notebook changed, so this is a new run. The earlier one is in {kept}."
                )
            if (again := self.folder / "earlier" / identity).is_dir():
                move_run(again, self.folder)
                print("These settings and data were run before. Taking that run up again.")
            write_json(marker, {"identity": identity})
        for saved in [self.adapter, *self.checkpoints()]:
            progress = self.progress_in(saved)
            if progress and (progress["finished"] or saved != self.adapter):
                self.resume_point, self.progress, self.resumed_from = saved, progress, progress["steps"]
                return
            if saved != self.adapter:
                print(f"Passed over {saved.name}: it was not written to its end.")
                self.discard(saved)

    def progress_in(self, saved: Path) -> Progress | None:
        """None unless the checkpoint or adapter is whole, and this run's."""
        seal = read_mark(saved / SEAL)
        whole = (
            self.owns(saved)
            and "checksums" in seal
            and seal["checksums"].items() <= checksums_in(saved).items()
        )
        return seal["progress"] if whole else None

    def curve(self, name: str) -> dict[int, float]:
        return {int(entry["step"]): entry[name] for entry in self.progress["history"] if name in entry}

    def place_aside(self, name: str) -> Path:
        place = self.folder / "earlier" / name
        return self.place_aside(name + "+") if any(place.glob("*")) else place

    def owns(self, saved: Path) -> bool:
        return read_mark(saved / SEAL).get("identity") == self.identity

    def checkpoints(self) -> list[Path]:
        """Those that this run wrote, newest first. Any others are left alone."""
        found = [path for path in self.folder.glob("checkpoint-*") if path.name.partition("-")[2].isdigit()]
        return sorted(filter(self.owns, found), key=lambda path: -int(path.name.partition("-")[2]))

    def begin(self, checkpoint: Path) -> None:
        """Mark a checkpoint as this run's, before it is written."""
        if checkpoint.exists() and not self.owns(checkpoint):
            aside = shutil.move(checkpoint, self.place_aside(f"not-ours-{checkpoint.name}"))
            print(f"{checkpoint.name} is not from this run, and was moved to {aside}.")
        checkpoint.mkdir(exist_ok=True)
        write_json(checkpoint / SEAL, {"identity": self.identity})

    def seal(self, saved: Path) -> None:
        seal = {"identity": self.identity, "checksums": checksums_in(saved), "progress": self.progress}
        write_json(saved / SEAL, seal)

    def discard(self, saved: Path) -> None:
        shutil.rmtree(saved)


class DriveRun(Run):
    def discard(self, saved: Path) -> None:
        """Drive keeps deleted files in its trash, where they count against the quota unless they are empty."""
        for path in filter(Path.is_file, saved.rglob("*")):
            path.write_bytes(b"")
        super().discard(saved)
